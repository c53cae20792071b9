package roaming

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var seeds = flag.Int("seeds", 300, "how many random orders of delivery to try")

type epoch struct{ kept, held int }

func (*epoch) Failed() bool { return false }

func (e *epoch) Keep()    { e.kept++ }
func (e *epoch) Release() { e.kept-- }

// world delivers its ranks' messages in a random order, keeping only that between two ranks.
type world struct {
	t        *testing.T
	random   *rand.Rand
	epochs   [2]epoch
	machines []*Machine[int, int, *epoch]
	channels [][]func()
	elements int
	// due holds what each element has yet to get from each sender: the ranks, then the elements.
	due           map[[2]int][]uint64
	letters, fuel uint64
	drops         []func()
	dropped       map[int]bool // whether as a duplicate
}

type host struct {
	*world
	rank int
}

func (h host) queue(rank int, deliver func(*Machine[int, int, *epoch])) {
	c := &h.channels[h.rank*len(h.machines)+rank]
	*c = append(*c, func() { deliver(h.machines[rank]) })
}

func (h host) Home(key int) int { return key * 7 % len(h.machines) }

func (h host) Post(e *epoch, rank, to int, l Letter) {
	l.Payload = slices.Clone(l.Payload)
	h.queue(rank, func(m *Machine[int, int, *epoch]) { m.Receive(e, to, &l) })
}

func (h host) Broadcast(e *epoch, l Letter) {
	for rank := range h.machines {
		h.queue(rank, func(m *Machine[int, int, *epoch]) { m.Hear(e, &l) })
	}
}

func (h host) Tell(e *epoch, rank int, message *Message[int], cargo []byte) {
	own := *message
	h.queue(rank, func(m *Machine[int, int, *epoch]) { m.Take(e, &own, cargo) })
}

func (h host) Deliver(_ *epoch, s *Slot[int, int], l *Letter) {
	require.Equal(h.t, s.Key, s.Value)
	pair := [2]int{l.Method, s.Key}
	require.NotEmpty(h.t, h.due[pair], "a letter came twice")
	require.Equal(h.t, h.due[pair][0], binary.LittleEndian.Uint64(l.Payload), "from %d to %d", pair[0], pair[1])
	if h.due[pair] = h.due[pair][1:]; len(h.due[pair]) == 0 {
		delete(h.due, pair)
	}
	for range h.random.IntN(3) {
		h.act(len(h.machines)+s.Key, s.Key)
	}
}

func (h host) Pack(_ *epoch, s *Slot[int, int], cargo []byte) ([]byte, bool) {
	return append(append(cargo, byte(s.Value)), make([]byte, s.Value%2*cargoLimit)...), true
}

func (h host) Unpack(cargo []byte, v *int) []byte {
	*v = int(cargo[0])
	return cargo[1+*v%2*cargoLimit:]
}

func (h host) Gates(*epoch, int) []Gate                            { return nil }
func (h host) Await(*epoch, int, Gate)                             {}
func (h host) Hold(e *epoch, bytes int)                            { e.held += bytes }
func (h host) Arrived(*epoch, *Slot[int, int])                     {}
func (h host) Dropped(_ *epoch, s *Slot[int, int], duplicate bool) { h.dropped[s.Key] = duplicate }

func (h host) Park(e *epoch, _ int, drop func()) func() {
	e.Keep()
	h.drops = append(h.drops, drop)
	return e.Release
}

// letter returns the payload of a new letter, which the given elements must get.
func (w *world) letter(sender int, to ...int) []byte {
	w.letters++
	for _, key := range to {
		w.due[[2]int{sender, key}] = append(w.due[[2]int{sender, key}], w.letters)
	}
	return binary.LittleEndian.AppendUint64(nil, w.letters)
}

// act has a rank, or an element on it, do something at random.
func (h host) act(sender, self int) {
	if h.fuel == 0 {
		return
	}
	h.fuel--
	m, e, to, byElement := h.machines[h.rank], &h.epochs[h.random.IntN(8)/7], h.random.IntN(h.elements), sender >= len(h.machines)
	switch what := h.random.IntN(20); {
	case what < 10:
		m.Send(e, to, sender, h.letter(sender, to), byElement)
	case what < 12:
		m.Broadcast(e, sender, h.letter(sender, h.random.Perm(h.elements)...), byElement)
	case what < 13:
		m.ForgetUnused(e)
	default:
		m.Send(e, []int{to, self}[what%2], MigrateTo-h.random.IntN(len(h.machines)), nil, byElement)
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	ranks := 1 + random.IntN(5)
	w := &world{t: t, random: random, elements: 1 + random.IntN(6), channels: make([][]func(), ranks*ranks), due: map[[2]int][]uint64{}, dropped: map[int]bool{}}
	for rank := range ranks {
		w.machines = append(w.machines, New[int, int, *epoch](host{w, rank}, rank, ranks, 0))
	}
	for key := range w.elements {
		rank := random.IntN(ranks)
		w.machines[rank].Place(key, key)
		w.machines[host{w, 0}.Home(key)].Register(key, rank)
	}
	return w
}

// run delivers everything. Some channels are much slower than others.
func (w *world) run() {
	slow := w.random.Uint64()
	for slices.ContainsFunc(w.channels, func(c []func()) bool { return len(c) > 0 }) || w.fuel > 0 {
		if i := w.random.IntN(len(w.channels)); len(w.channels[i]) > 0 && (slow>>i&1 == 0 || w.random.IntN(10) == 0) {
			deliver := w.channels[i][0]
			w.channels[i] = w.channels[i][1:]
			deliver()
		}
		if rank := w.random.IntN(30 * len(w.machines)); rank < len(w.machines) {
			host{w, rank}.act(rank, 0)
		}
	}
}

// requireAtRest checks that all is delivered and forgotten, and returns where each element is.
func (w *world) requireAtRest() map[int]int {
	require.Empty(w.t, w.due)
	require.Zero(w.t, w.epochs)
	places, homes, balance := map[int]int{}, map[int]int{}, uint64(0)
	for rank, m := range w.machines {
		for s := range m.Slots() {
			require.NotContains(w.t, places, s.Key)
			places[s.Key] = rank
		}
		for key, rank := range m.directory {
			homes[key] = int(rank)
		}
		transient, _ := m.Records()
		require.Zero(w.t, transient)
		sent, taken := m.Traffic()
		balance += sent - taken
	}
	require.Zero(w.t, balance)
	require.Equal(w.t, places, homes)
	return places
}

func TestEveryLetterComesOnceAndInOrderWhileElementsMove(t *testing.T) {
	for seed := range uint64(*seeds) {
		w := newWorld(t, seed)
		w.fuel = 150
		w.run()
		require.Len(t, w.requireAtRest(), w.elements, "seed %d", seed)
	}
}

func TestASenderLearnsWhereAnElementIsAndForgetsOnRequest(t *testing.T) {
	for seed := range uint64(50) {
		w := newWorld(t, seed)
		m, e, last := w.machines[0], &w.epochs[0], len(w.machines)-1
		for _, rank := range []int{0, last / 2, last} {
			m.Send(e, 0, MigrateTo-rank, nil, false)
		}
		w.run()
		require.Equal(t, last, w.requireAtRest()[0], "the latest wish counts")
		m.Send(e, 0, 0, w.letter(0, 0), false)
		w.run()
		require.Equal(t, last, m.routes[0].rank)
		m.ForgetUnused(e)
		w.run()
		require.NotEmpty(t, m.routes)
		m.ForgetUnused(e)
		w.run()
		require.Empty(t, m.routes)
	}
}

func TestInsertionAndRemovalInAnyOrder(t *testing.T) {
	const early, missing = 10, 11
	for seed := range uint64(*seeds) {
		w := newWorld(t, seed)
		anyRank, e := func() *Machine[int, int, *epoch] { return w.machines[w.random.IntN(len(w.machines))] }, &w.epochs[0]
		sender := anyRank()
		sender.Send(e, early, 0, w.letter(0, early), false)
		sender.Send(e, early, MigrateTo, nil, false)
		sender.Send(e, early, Remove, nil, false)
		sender.Send(e, missing, 0, nil, false)
		anyRank().Send(e, 0, MigrateTo-anyRank().rank, nil, false)
		duplicated := anyRank().Insert(e, 0, 0)
		require.True(t, anyRank().Insert(e, early, early))
		w.run()
		require.Positive(t, e.kept, "the letter to the missing element is parked")
		for _, drop := range w.drops {
			drop()
		}
		w.run()
		require.Len(t, w.requireAtRest(), w.elements, "seed %d", seed)
		require.Equal(t, duplicated, w.dropped[0])
		require.Contains(t, w.dropped, early)
	}
}
