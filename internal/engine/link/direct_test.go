package link

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/ranktest/suite"
	"github.com/tutti/tutti/internal/transport"
)

// fabric matches chunks as MPI does, and moves each at a random later moment.
type fabric struct {
	*testing.T
	random          *rand.Rand
	sends, receives map[uint32][]*transport.Chunk // unmatched, by lane
	matched         [][2]*transport.Chunk
	opened, closed  uint32
}

type fabricPort struct {
	transport.Port
	*fabric
}

func (f *fabric) declines() bool     { return f.random.IntN(5) == 0 }
func (f *fabric) Expose([]byte) bool { return true }
func (f *fabric) CloseLane(lane uint32) {
	require.Empty(f, slices.Concat(f.sends[lane], f.receives[lane], f.sends[lane|transport.Unasked], f.receives[lane|transport.Unasked]))
	f.closed++
}

func (f *fabric) OpenLane() (uint32, bool) {
	f.opened++
	return f.opened, true
}

func (f *fabric) start(line map[uint32][]*transport.Chunk, c *transport.Chunk, lane uint32) bool {
	if f.declines() {
		return false
	}
	c.State, c.Request, line[lane] = transport.Moving, int(lane), append(line[lane], c)
	if sends, receives := f.sends[lane], f.receives[lane]; len(sends) > 0 && len(receives) > 0 {
		f.matched, f.sends[lane], f.receives[lane] = append(f.matched, [2]*transport.Chunk{sends[0], receives[0]}), sends[1:], receives[1:]
	}
	return true
}

func (f *fabric) StartSend(c *transport.Chunk, lane uint32) bool { return f.start(f.sends, c, lane) }

func (f *fabric) StartReceive(c *transport.Chunk, lane uint32) bool {
	return f.start(f.receives, c, lane)
}

func (f *fabric) Cancel(c *transport.Chunk) bool {
	if f.declines() {
		return false
	}
	lane := uint32(c.Request)
	c.State = transport.Cancelling
	if i := slices.Index(f.receives[lane], c); i >= 0 {
		c.State, f.receives[lane] = transport.Cancelled, slices.Delete(f.receives[lane], i, i+1)
	}
	return true
}

func (f *fabric) Test(c *transport.Chunk) bool {
	if len(f.matched) > 0 && f.random.IntN(4) == 0 {
		i := f.random.IntN(len(f.matched))
		send, receive := f.matched[i][0], f.matched[i][1]
		require.Len(f, receive.Bytes, len(send.Bytes))
		copy(receive.Bytes, send.Bytes)
		send.State, receive.State, f.matched = transport.Moved, transport.Moved, slices.Delete(f.matched, i, i+1)
	}
	return c.State == transport.Moved || c.State == transport.Cancelled
}

// placed is a sink with memory of its own.
type placed struct {
	sink
	memory []byte
}

func (s *placed) Place() ([]byte, int)             { return s.memory, 12 }
func (s *placed) Store(payload []byte, offset int) { copy(s.memory[offset:], payload) }

// rehearsal is one direct transfer, whose ends sweep in a random order.
type rehearsal struct {
	*fabric
	from, to *rank
	source   *source
	want     []byte
	in       *Incoming
}

func newRehearsal(t *testing.T, seed uint64) (r *rehearsal, settle func()) {
	r = &rehearsal{fabric: &fabric{
		T: t, random: rand.New(rand.NewPCG(seed, 0)), sends: map[uint32][]*transport.Chunk{}, receives: map[uint32][]*transport.Chunk{},
	}}
	r.from, r.to, settle = connect(t)
	for _, p := range []*Peer{r.from.other, r.to.other} {
		p.direct = fabricPort{p.port, r.fabric}
	}
	return r, settle
}

func rehearse(t *testing.T, seed uint64, size int) *rehearsal {
	r, settle := newRehearsal(t, seed)
	r.source = send(r.from.other, 1, size)
	r.want = slices.Clone(r.source.data)
	settle()
	r.in = r.to.announced[0]
	return r
}

func (r *rehearsal) step() {
	n := []*rank{r.from, r.to}[r.random.IntN(2)]
	n.Sweep(progress.Thorough)
	n.Advance(progress.Thorough)
}

func (r *rehearsal) until(done func() bool) {
	for steps := 0; !done(); steps++ {
		require.Less(r, steps, 10_000, "the transfer hangs")
		r.step()
	}
}

// awhile takes some steps, but none after the message has ended.
func (r *rehearsal) awhile() (underWay bool) {
	for steps := r.random.IntN(16); steps > 0 && len(r.to.other.incoming) > 0; steps-- {
		r.step()
	}
	return len(r.to.other.incoming) > 0
}

func (r *rehearsal) finish() {
	r.until(func() bool {
		return !r.source.Busy() && !r.from.Flying() && !r.to.Flying() && len(r.to.other.incoming) == 0
	})
	require.Equal(r, uint32(1), r.opened)
	require.Equal(r, r.opened, r.closed)
	require.True(r, r.from.Settled() && r.to.Settled())
}

// takeBack waits as a failed call does, and then overwrites memory as its program may.
func (r *rehearsal) takeBack(n *rank, memory []byte) {
	r.until(n.Settled)
	clear(memory)
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

func TestDirectTransfersInAnyOrder(t *testing.T) {
	const chunks, one = 12 * (3*placedChunk/12 + 1000), 12 * 50_000
	for name, play := range map[string]func(*testing.T, uint64){
		"into a place": func(t *testing.T, seed uint64) {
			r, s := rehearse(t, seed, chunks), &placed{memory: make([]byte, chunks)}
			r.in.Accept(s)
			r.finish()
			require.True(t, bytes.Equal(r.want, s.memory) && slices.Equal(s.ends, []bool{true}))
		},
		"through scratch": func(t *testing.T, seed uint64) {
			r := rehearse(t, seed, one)
			s := accept(r.in)
			r.finish()
			requireDelivered(t, r.source, s)
		},
		"accepted while it is buffered": func(t *testing.T, seed uint64) {
			r := rehearse(t, seed, one)
			r.in.Buffer()
			r.awhile()
			s := accept(r.in)
			r.finish()
			requireDelivered(t, r.source, s)
		},
		"given to another sink": func(t *testing.T, seed uint64) {
			r, first := rehearse(t, seed, chunks), &placed{memory: make([]byte, chunks)}
			if r.in.Accept(first); !r.awhile() {
				return
			}
			copy(r.in.Reclaim("Recv"), first.memory)
			r.takeBack(r.to, first.memory)
			second := accept(r.in)
			r.finish()
			requireDelivered(t, r.source, second)
			require.True(t, isZero(first.memory))
		},
		"discarded": func(t *testing.T, seed uint64) {
			r, s := rehearse(t, seed, chunks), &placed{memory: make([]byte, chunks)}
			if r.in.Accept(s); r.awhile() {
				r.in.Discard()
			}
			r.takeBack(r.to, s.memory)
			r.finish()
			require.True(t, r.source.done && isZero(s.memory))
		},
		"cancelled while its sender is stopped": func(t *testing.T, seed uint64) {
			r, s := rehearse(t, seed, one), &placed{sink: sink{cancellable: true}, memory: make([]byte, one)}
			if r.in.Accept(s); r.awhile() {
				r.in.Discard()
			}
			require.True(t, r.to.Settled())
			clear(s.memory)
			r.finish()
			require.True(t, isZero(s.memory))
		},
		"withdrawn": func(t *testing.T, seed uint64) {
			r, s := rehearse(t, seed, chunks), &placed{memory: make([]byte, chunks)}
			r.in.Accept(s)
			r.awhile()
			r.source.Withdraw()
			r.takeBack(r.from, r.source.data)
			r.until(func() bool { return len(s.ends) > 0 })
			require.True(t, !s.ends[0] || bytes.Equal(r.want, s.memory))
			r.takeBack(r.to, s.memory)
			r.finish()
			require.True(t, isZero(s.memory))
		},
	} {
		for seed := range suite.Pick[uint64](12, 3) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) { play(t, seed) })
		}
	}
}
