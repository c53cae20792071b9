package preload

import (
	"fmt"
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/preload/rules"
)

// signature is what all ranks of a call must agree on.
type signature struct {
	count    int64
	root     int32
	function rules.Function
	op       kernel.Op
	element  Element
}

func (c *Call) signature() signature {
	return signature{int64(c.Count), int32(c.Root), c.Function, c.Op, c.Element}
}

func (s signature) String() string {
	text := fmt.Sprintf("%d of %v", s.count, elements[s.element].layout)
	if s.op != 0 {
		text += fmt.Sprint(", ", s.op)
	}
	if s.function.Collective().Rooted() {
		text += fmt.Sprint(", root ", s.root)
	}
	if s.function == rules.Barrier {
		text = ""
	}
	return fmt.Sprintf("%v(%s)", s.function, text)
}

// claim is what some ranks say of a call that spans hosts. It heads a packet, in which the part of an
// allreduce that is short enough to travel with it follows.
type claim struct {
	// If the ranks disagree, these are two that do. Otherwise the signatures are equal.
	signatures [2]signature
	ranks      [2]int32
	// failed, unless zero, is one more than the first rank of a host on which the call has failed.
	failed int32
	// carried counts the elements that follow.
	carried int32
	gpu     bool
}

const claimSize = int(unsafe.Sizeof(claim{})+15) &^ 15

func (c *claim) agreed() bool { return c.signatures[0] == c.signatures[1] }

// joined returns the claim of the ranks of both.
func (c claim) joined(higher *claim) claim {
	c.gpu, c.failed = c.gpu || higher.gpu, max(c.failed, higher.failed)
	for i := 0; i < 2 && c.agreed(); i++ {
		c.signatures[1], c.ranks[1] = higher.signatures[i], higher.ranks[i]
	}
	return c
}

func carriedBy(packet unsafe.Pointer) unsafe.Pointer { return unsafe.Add(packet, claimSize) }

func (c *claim) carriedBytes() int { return int(c.carried) * elements[c.signatures[0].element].size }

// joinPackets is the kernel.Combine of one packet.
func joinPackets(out, _, left, right unsafe.Pointer, _ int) {
	c := (*claim)(left).joined((*claim)(right))
	if s := c.signatures[0]; c.carried > 0 && c.agreed() && c.failed == 0 {
		s.element.combine(s.op)(carriedBy(out), carriedBy(out), carriedBy(left), carriedBy(right), int(c.carried))
	}
	*(*claim)(out) = c
}

// err returns what is wrong with the call of a rank that made own.
func (c *claim) err(own signature, comm string) error {
	switch {
	case !c.agreed():
		return fmt.Errorf("tutti: %v: ranks %d, %d disagree, on communicator %s: rank %[2]d called %[5]v, rank %[3]d called %[6]v",
			own.function, c.ranks[0], c.ranks[1], comm, c.signatures[0], c.signatures[1])
	case c.failed != 0:
		return fmt.Errorf("tutti: %v: the call has failed on the host of rank %d, on communicator %s", own.function, c.failed-1, comm)
	default:
		return nil
	}
}
