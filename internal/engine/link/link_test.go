package link

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// rank is a network and all that is above it. One goroutine plays all ranks, without their locks.
type rank struct {
	*Network
	other *Peer

	tags      []uint64 // of messages and announcements, as they came
	whole     [][]byte
	announced []*Incoming
	full      []uint64
	serves    bool
}

func (r *rank) OnFrame(p *Peer, f *transport.Frame, _ progress.Effort) Outcome {
	if f.Kind == wire.Full {
		r.full = append(r.full, f.Count)
		return Taken
	}
	p.Hold(wire.ClassOf(f.Kind).Cost(len(f.Payload)))
	r.tags, r.whole = append(r.tags, f.Shape), append(r.whole, slices.Clone(f.Payload))
	return Taken
}

func (r *rank) OnAnnouncement(in *Incoming) Outcome {
	r.tags, r.announced = append(r.tags, in.Header().Shape), append(r.announced, in)
	return Taken
}

func (r *rank) Serves() bool { return r.serves }

func (r *rank) Onward(*Peer) []diagnose.Room { return nil }

// connect returns two ranks, and a function that moves all the frames that can move.
func connect(t *testing.T) (from, to *rank, settle func()) {
	ranks := []*rank{{}, {}}
	for i, end := range inproc.New(2) {
		r, loop := ranks[i], progress.New(i, true, end, nil)
		loop.Begin(progress.Session{Fail: func(*fault.Error) {}})
		r.Network = New(loop, r, wire.NewErrors(nil), 2, end, []int{0, 1})
		r.SetLimit(1 << 30)
		r.other = r.Peer(1 - i)
		t.Cleanup(func() { require.Nil(t, loop.Failure()) })
	}
	from, to = ranks[0], ranks[1]
	return from, to, func() {
		for before := uint64(math.MaxUint64); before != from.moves+from.news+to.moves+to.news; {
			before = from.moves + from.news + to.moves + to.news
			from.Sweep(progress.Thorough)
			to.Sweep(progress.Thorough)
		}
	}
}

type source struct {
	Outgoing
	data []byte
	done bool
}

func (s *source) Fill(payload []byte, offset int) bool {
	return copy(payload, s.data[offset:]) == len(payload)
}
func (s *source) Shared() int { return -1 }

func (s *source) Run() []byte { return s.data }
func (s *source) Sent()       { s.done = true }

func (s *source) rooms() []diagnose.Room {
	var w diagnose.Wait
	s.Describe(&w)
	return w.Rooms
}

func send(p *Peer, tag uint64, size int) *source {
	s := &source{data: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{byte(tag)}).Read(s.data)
	s.Message = Message{Header: transport.Header{Kind: wire.Message, Shape: tag}, Source: s, Size: size, Unit: 12}
	p.Start(&s.Outgoing)
	return s
}

type sink struct {
	cancellable bool
	data        []byte
	ends        []bool
	ragged      bool // some piece was out of order, or split a unit
}

func (s *sink) Store(payload []byte, offset int) {
	s.ragged, s.data = s.ragged || offset != len(s.data) || offset%12 != 0, append(s.data, payload...)
}

func (s *sink) End(whole bool) { s.ends = append(s.ends, whole) }
func (s *sink) Attended() bool { return false }

func (s *sink) Place() ([]byte, int) { return nil, 12 }

func (s *sink) Cancellable() bool { return s.cancellable }

func accept(in *Incoming) *sink {
	s := new(sink)
	in.Accept(s)
	return s
}

func requireDelivered(t *testing.T, from *source, to *sink) {
	t.Helper()
	require.True(t, from.done && !from.Busy())
	require.Equal(t, []bool{true}, to.ends)
	require.True(t, !to.ragged && bytes.Equal(from.data, to.data))
}

const long = 3 * longestEager

func TestALongMessageWaitsForItsPlaceAndShortOnesPass(t *testing.T) {
	from, to, settle := connect(t)
	first, short, medium := send(from.other, 1, long), send(from.other, 2, 24), send(from.other, 3, 120_000)
	require.True(t, short.done)
	settle()
	require.Equal(t, []uint64{1, 2, 3}, to.tags)
	require.Equal(t, [][]byte{short.data}, to.whole)
	require.Equal(t, wire.Received.Cost(24)+wire.Received.Cost(120_000), to.Held())
	requireDelivered(t, medium, accept(to.announced[1]))

	require.True(t, !first.done && from.Ungranted())
	place := accept(to.announced[0])
	settle()
	requireDelivered(t, first, place)
	require.Equal(t, wire.Received.Cost(24), to.Held())
}

func TestADiscardedMessageCountsAsSent(t *testing.T) {
	from, to, settle := connect(t)
	unwanted, buffered := send(from.other, 1, long), send(from.other, 2, long)
	settle()
	to.announced[0].Discard()
	to.announced[1].Buffer()
	to.announced[1].Discard()
	settle()
	require.True(t, unwanted.done && buffered.done)
	require.Zero(t, unwanted.sent)
	require.Zero(t, to.Held())
	require.Empty(t, to.other.incoming)
	sent, _ := from.Frames(func(int) bool { return true })
	_, arrived := to.Frames(func(int) bool { return true })
	require.Equal(t, sent, arrived)
}

func TestAWithdrawnMessageEndsItsReceive(t *testing.T) {
	for _, stage := range []stage{waitingForGrant, moving} {
		from, to, settle := connect(t)
		s := send(from.other, 1, long)
		settle()
		place := accept(to.announced[0])
		if stage == moving {
			from.Sweep(progress.Thorough)
		}
		require.Equal(t, stage, s.stage)
		s.Withdraw()
		settle()
		require.False(t, s.done || s.Busy() || from.Ungranted())
		require.Equal(t, []bool{false}, place.ends)
	}
}

func TestAMessageWithdrawnFromTheQueueLeavesNoTrace(t *testing.T) {
	from, to, settle := connect(t)
	sent := 0
	for send(from.other, 1, 12).done {
		sent++
	}
	credit := from.other.spending
	send(from.other, 2, 12).Withdraw()
	require.Equal(t, credit, from.other.spending)
	settle()
	require.Equal(t, slices.Repeat([]uint64{1}, sent+1), to.tags)
}

func TestAReclaimedMessageGoesWholeToItsNextPlace(t *testing.T) {
	from, to, settle := connect(t)
	s := send(from.other, 1, long)
	settle()
	in := to.announced[0]
	first := accept(in)
	from.Sweep(progress.Thorough)
	to.Sweep(progress.Thorough)
	require.True(t, len(first.data) > 0 && len(first.data) < long)
	require.Equal(t, len(first.data), copy(in.Reclaim("Recv"), first.data))
	settle()
	require.Empty(t, first.ends)
	requireDelivered(t, s, accept(in))
	require.Zero(t, to.Held())
}

func TestOnlyInsistingGoesBeyondTheReserve(t *testing.T) {
	from, to, settle := connect(t)
	sends := []*source{send(from.other, 1, long), send(from.other, 2, long), send(from.other, 3, long)}
	settle()
	to.UseReserve()
	settle()
	require.Equal(t, []bool{true, true, false}, []bool{sends[0].done, sends[1].done, sends[2].done})
	require.LessOrEqual(t, to.Held(), reserve)

	to.SetLimit(reserve)
	from.Insist(sends[2].rooms()[0], true)
	settle()
	require.Equal(t, []uint64{reserve}, from.full)
	require.False(t, sends[2].done)

	to.SetLimit(2 * reserve)
	from.Insist(sends[2].rooms()[0], true)
	settle()
	for i, s := range sends {
		requireDelivered(t, s, accept(to.announced[i]))
	}
	require.Zero(t, to.Held())
}

func TestCreditBoundsShortMessagesUntilTheSenderInsists(t *testing.T) {
	from, to, settle := connect(t)
	const size = 8 << 10
	cost := wire.Handled.Cost(size)
	for from.other.Covered(wire.Handled, cost) {
		from.other.Post(transport.Header{Kind: wire.Active}, size, func([]byte) {})
		settle()
	}
	require.InDelta(t, terms[wire.Handled].Widest-cost/2, to.Held(), float64(cost/2))

	room := from.other.CreditRoom(wire.Handled)
	insist := func() uint64 {
		from.Insist(room, true)
		settle()
		return from.other.CreditRoom(wire.Handled).Limit
	}
	to.serves = true
	require.Equal(t, room.Limit, insist(), "handlers will make room")
	to.serves = false
	raised := insist()
	require.Greater(t, raised, room.Limit)
	require.Equal(t, raised, insist(), "a stale request earns nothing")

	for range 2 {
		for range to.whole {
			to.other.Drop(wire.Handled, cost)
		}
		to.whole = nil
		for settle(); from.other.Covered(wire.Handled, cost); settle() {
			from.other.Post(transport.Header{Kind: wire.Active}, size, func([]byte) {})
		}
		require.NotEmpty(t, to.whole)
	}
	require.LessOrEqual(t, to.Held(), terms[wire.Handled].Widest, "the overdraft is repaid")
}

func TestASendToOneselfNeverWaits(t *testing.T) {
	r, _, _ := connect(t)
	self := r.Peer(0)
	s := send(self, 1, long)
	require.True(t, s.done)
	r.SetLimit(long + 1000)
	require.NotNil(t, self.Overfull("Send", 1000))
	requireDelivered(t, s, accept(r.announced[0]))
	require.Nil(t, self.Overfull("Send", 1000))
}
