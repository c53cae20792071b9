package gpufake

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/nccl"
)

type fakeNCCL struct{ *Machine }

// network joins the ranks of one communicator.
type network struct {
	joined sync.WaitGroup
	gpus   []int
	wires  [][]chan message // by sender and receiver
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

func (f fakeNCCL) NewID() (id nccl.ID, err error) {
	defer f.lock()()
	copy(id[:], fmt.Sprint(f.next()))
	return id, nil
}

func (f fakeNCCL) Join(id nccl.ID, rank, size int) (nccl.Comm, error) {
	unlock := f.lock()
	c, n := f.current[unix.Gettid()], f.networks[id]
	if n == nil {
		n = &network{wires: make([][]chan message, size)}
		for from := range n.wires {
			for range size {
				n.wires[from] = append(n.wires[from], make(chan message, 1))
			}
		}
		n.joined.Add(size)
		f.networks[id] = n
	}
	duplicate := slices.Contains(n.gpus, c.gpu)
	n.gpus = append(n.gpus, c.gpu)
	unlock()
	n.joined.Done()
	n.joined.Wait()
	if duplicate {
		return nil, errors.New("duplicate GPU")
	}
	return &comm{context: c, network: n, rank: rank, aborted: make(chan struct{})}, nil
}

type comm struct {
	*context
	*network
	rank    int
	aborted chan struct{}
	// These are a group's calls. All its sends go first.
	grouping     bool
	sends, other []func()
	stream       cuda.Stream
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

func (c *comm) add(list *[]func(), s cuda.Stream, work func()) error {
	unlock := c.lock()
	current := c.current[unix.Gettid()]
	unlock()
	if current != c.context || closed(c.aborted) {
		return errors.New("NCCL was called without its context, or after its end")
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
	return errors.Join(err, c.queue(c.stream, func() {
		c.inNCCL.Lock()
		defer c.inNCCL.Unlock()
		for _, work := range works {
			work()
		}
	}))
}

func (c *comm) Send(src cuda.Pointer, n, peer int, s cuda.Stream) error {
	return c.add(&c.sends, s, func() { c.send(peer, fmt.Sprint(n, " bytes"), c.memory(src, n)) })
}

func (c *comm) Recv(dst cuda.Pointer, n, peer int, s cuda.Stream) error {
	return c.add(&c.other, s, func() { copy(c.memory(dst, n), c.receive(peer, fmt.Sprint(n, " bytes"))) })
}

func (c *comm) Collective(call nccl.Call, s cuda.Stream) error {
	if call.Collective.Reduces() && !nccl.Has(call.Type, call.Op) {
		return fmt.Errorf("NCCL has no %v of %v", call.Op, call.Type)
	}
	return c.add(&c.other, s, func() { c.collective(call) })
}

func (c *comm) collective(call nccl.Call) {
	size, block := len(c.wires), call.Count*int(goTypes[call.Type.String()][0].Size())
	srcBytes, dstBytes := schedule.Params{Collective: call.Collective, Rank: c.rank, Size: size, Root: call.Root, Count: block}.Lengths()
	if call.Collective == schedule.Broadcast {
		call.Src, srcBytes = call.Dst, dstBytes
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
			partial = a.combine(partial, a.widen(input))
		}
		result = a.finish(partial, size)
	}
	if call.Collective == schedule.ReduceScatter {
		result = result[c.rank*block:]
	}
	if dstBytes > 0 {
		copy(c.memory(call.Dst, dstBytes), result)
	}
}

func (c *comm) Err() error     { return nil }
func (c *comm) Destroy() error { return c.Abort() }

func (c *comm) Abort() error {
	close(c.aborted)
	return nil
}
