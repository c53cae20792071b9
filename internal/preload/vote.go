package preload

import (
	"bytes"
	"cmp"
	"fmt"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/preload/rules"
)

// No rank can know of another's GPU pointer, so where one could have any, the ranks of a host
// vote. A short allreduce takes the vote along as one more element, and any other call waits for it.

// longestRider is the most bytes that are quicker to copy twice than a round is.
const longestRider = 8 << 10

// Read as any element, blank is zero and marked is positive. No sum of a host's marks is zero.
var blank, marked = make([]byte, 16), bytes.Repeat([]byte{0x3f}, 16)

// ballots returns elements that op reduces to no only if all are, or nil.
func ballots(op kernel.Op, size int) (no, yes []byte) {
	switch {
	case op == kernel.Min, op == kernel.And:
		return marked[:size], blank[:size]
	case op == kernel.Max, op == kernel.Or, op == kernel.Sum && size > 1:
		return blank[:size], marked[:size]
	default:
		return nil, nil
	}
}

// vote reports whether any rank has given a GPU's memory, and whether the call is already done.
func (c *Comm) vote(call *Call) (gpu, done bool, err error) {
	e, op, count := &elements[call.Element], call.Op, call.Count
	no, yes := ballots(op, e.size)
	rides := call.Function == rules.Allreduce && no != nil && count*e.size <= longestRider
	if !rides {
		e, op, count = &elements[0], kernel.Or, 0
		no, yes = ballots(op, e.size)
	}
	length := count * e.size
	if len(c.voting) < length+e.size {
		c.voting = make([]byte, length+e.size)
	}
	vector, ballot := memory.Start(c.voting), c.voting[length:][:e.size]
	if call.GPU {
		copy(ballot, yes)
	} else {
		copy(c.voting, unsafe.Slice((*byte)(cmp.Or(call.Send.At, call.Recv.At)), length))
		copy(ballot, no)
	}
	if err := e.run(c.engine, schedule.Allreduce, op, 0, vector, vector, count+1, count+1); err != nil {
		return false, false, fmt.Errorf("%w; the last element is a vote on GPU memory, and this rank's call was %v", err, call.signature())
	}
	if !bytes.Equal(ballot, no) {
		return true, false, nil
	}
	copy(unsafe.Slice((*byte)(call.Recv.At), length), c.voting)
	return false, rides, nil
}
