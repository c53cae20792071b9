package gpufake

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/nccl"
)

type fakeNCCL struct{ *Machine }

// network joins the ranks of one communicator.
type network struct {
	cards []int            // of the ranks that have joined
	wires [][]chan message // by sender and receiver
	// connected counts the ranks that have allocated for their first call.
	connected int
}

type message struct {
	call string
	data []byte
}

// Communicators counts those that have been made.
func (m *Machine) Communicators() int {
	defer m.lock()()
	return len(m.networks)
}

func (fakeNCCL) Version() string { return "fake" }

func (fakeNCCL) Reduces(t kernel.Type, op kernel.Op) bool { return nccl.Reduces(t, op) }

func (f fakeNCCL) NewID() (id accel.ID, err error) {
	defer f.lock()()
	copy(id[:], fmt.Sprint(f.next()))
	return id, nil
}

func (f fakeNCCL) Join(id accel.ID, rank, size int, blocking bool) (accel.Comm, error) {
	f.synchronize()
	unlock := f.lock()
	c, n := f.current[unix.Gettid()], f.networks[id]
	if n == nil {
		n = &network{wires: make([][]chan message, size)}
		for from := range n.wires {
			for range size {
				n.wires[from] = append(n.wires[from], make(chan message, 1))
			}
		}
		f.networks[id] = n
	}
	n.cards = append(n.cards, f.card(c.gpu))
	unlock()
	joined := &comm{context: c, network: n, rank: rank, blocking: blocking, aborted: make(chan struct{})}
	joined.unfinished = func() (bool, error) {
		defer f.lock()()
		if len(slices.Compact(slices.Sorted(slices.Values(n.cards)))) < len(n.cards) {
			return false, errors.New("duplicate GPU")
		}
		return len(n.cards) == size, nil
	}
	return joined, joined.returned()
}

// returned ends a call.
func (c *comm) returned() (err error) {
	c.occupyThread()
	for ready := !c.blocking; !ready && err == nil; {
		ready, err = c.Ready()
	}
	return err
}

// occupyThread is as in older releases, which keep an unfinished call in the thread's own storage.
func (c *comm) occupyThread() {
	defer c.lock()()
	if c.calling[unix.Gettid()] != nil {
		c.t.Errorf("NCCL was called on a thread that has an unfinished call")
	}
	c.calling[unix.Gettid()] = c
}

func (c *comm) vacateThread() {
	defer c.lock()()
	maps.DeleteFunc(c.calling, func(_ int, other *comm) bool { return other == c })
}

// Ready is what finishes a call, and never at the first asking.
func (c *comm) Ready() (ready bool, err error) {
	if c.unfinished == nil {
		return true, nil
	}
	if runtime.Gosched(); !c.asked {
		c.asked = true
		return false, nil
	}
	if ready, err = c.unfinished(); ready {
		c.unfinished, c.asked = nil, false
		c.vacateThread()
	}
	return ready, err
}

type comm struct {
	*context
	*network
	rank    int
	aborted chan struct{}
	// unfinished, unless nil, is the rest of the latest call.
	unfinished      func() (bool, error)
	blocking, asked bool
	allocated       bool
	// These are a group's calls. All its sends go first.
	grouping     bool
	sends, other []func()
	stream       accel.Stream
}

func (c *comm) send(to int, call string, data []byte) {
	if closed(c.aborted) {
		return
	}
	select {
	case c.wires[c.rank][to] <- message{call, bytes.Clone(data)}:
	case <-c.aborted:
	}
}

// receive returns nil once the communicator is aborted.
func (c *comm) receive(from int, call string) []byte {
	if closed(c.aborted) { // what is on the wire may be for a call that has given up
		return nil
	}
	select {
	case m := <-c.wires[from][c.rank]:
		if m.call == call {
			return m.data
		}
		c.t.Errorf("NCCL's ranks disagree: %s against %s", m.call, call)
	case <-c.aborted:
	}
	return nil
}

func (c *comm) add(list *[]func(), s accel.Stream, work func()) error {
	unlock := c.lock()
	current := c.current[unix.Gettid()]
	unlock()
	if current != c.context || closed(c.aborted) || c.unfinished != nil {
		return errors.New("NCCL was called without its context, after its end, or before it was ready")
	}
	if *list, c.stream = append(*list, work), s; c.grouping {
		return nil
	}
	return c.Group(func() error { return nil })
}

func (c *comm) Group(f func() error) error {
	c.grouping = true
	err := f()
	works := slices.Concat(c.sends, c.other)
	c.grouping, c.sends, c.other = false, nil, nil
	c.unfinished = func() (bool, error) {
		if c.OneDriver && !c.connect() {
			return false, nil
		}
		c.driver.Lock()
		defer c.driver.Unlock()
		c.launched.Add(1)
		c.unended.Add(1)
		return true, c.queue(c.stream, func() {
			defer c.launched.Done()
			defer c.unended.Add(-1)
			c.inNCCL.Lock()
			defer c.inNCCL.Unlock()
			for _, work := range works {
				work()
			}
		})
	}
	return errors.Join(err, c.returned())
}

// connect allocates in the first call, and reports whether all ranks have.
func (c *comm) connect() bool {
	if !c.allocated {
		c.allocated = true
		c.synchronize()
		c.count(&c.connected, 1)
	}
	defer c.lock()()
	return c.connected == len(c.wires)
}

func (c *comm) Send(src accel.Pointer, n, peer int, s accel.Stream) error {
	c.count(&c.moved.NCCL, n)
	return c.add(&c.sends, s, func() { c.send(peer, fmt.Sprint(n, " bytes"), c.memory(src, n)) })
}

func (c *comm) Recv(dst accel.Pointer, n, peer int, s accel.Stream) error {
	return c.add(&c.other, s, func() { copy(c.memory(dst, n), c.receive(peer, fmt.Sprint(n, " bytes"))) })
}

func (c *comm) Collective(call accel.Call, s accel.Stream) error {
	if call.Collective.Reduces() && !nccl.Reduces(call.Type, call.Op) {
		return fmt.Errorf("NCCL has no %v of %v", call.Op, call.Type)
	}
	return c.add(&c.other, s, func() { c.collective(call) })
}

func (c *comm) collective(call accel.Call) {
	size, block := len(c.wires), call.Count*int(goTypes[call.Type.String()][0].Size())
	srcBytes, dstBytes := schedule.Params{Collective: call.Collective, Rank: c.rank, Size: size, Root: call.Root, Count: block}.Lengths()
	if call.Collective == schedule.Broadcast {
		call.Src, srcBytes = call.Dst, dstBytes
	}
	rounds := map[schedule.Collective]int{schedule.Allreduce: 2, schedule.ReduceScatter: size, schedule.Allgather: size}[call.Collective]
	if c.rank == 0 {
		c.count(&c.moved.NCCL, max(rounds, 1)*(size-1)*block)
	}
	name, inputs := fmt.Sprint(call.Collective, call.Count, call.Type, call.Op, call.Root), make([][]byte, size)
	for peer := range size {
		c.send(peer, name, c.memory(call.Src, srcBytes))
	}
	for peer := range size {
		if inputs[peer] = c.receive(peer, name); inputs[peer] == nil {
			return
		}
	}
	result := inputs[call.Root]
	if call.Collective == schedule.Allgather {
		result = slices.Concat(inputs...)
	} else if call.Collective.Reduces() {
		a := arithmeticOf(call.Op.String(), call.Type.String())
		partial := a.widen(inputs[size-1]) // not the host's order
		for _, input := range slices.Backward(inputs[:size-1]) {
			partial = a.widen(a.finish(a.combine(partial, a.widen(input)), 1)) // rounded at every hop
		}
		result = a.finish(partial, size)
	}
	if call.Collective == schedule.ReduceScatter {
		result = result[c.rank*block:]
	}
	if dstBytes > 0 && (call.Collective != schedule.Broadcast || c.rank != call.Root) { // whose root only reads
		copy(c.memory(call.Dst, dstBytes), result)
	}
}

func (c *comm) Destroy() error { return c.Abort() }

func (c *comm) Abort() error {
	close(c.aborted)
	for c.AbortWaits && c.unended.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
	c.vacateThread()
	return nil
}
