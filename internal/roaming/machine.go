package roaming

import (
	"iter"
	"slices"

	"github.com/tutti/tutti/internal/fifo"
)

// Slot is an element on its rank.
type Slot[K comparable, V any] struct {
	Key   K
	Value V
	// position is its index among the rank's slots, or -1 once it has left.
	position int32
	// unsettled says that its home has yet to confirm where it is. It stays until then.
	unsettled bool
}

// Here reports whether the element is still on the rank.
func (s *Slot[K, V]) Here() bool { return s.position >= 0 }

// Machine is one rank's part in a collection.
type Machine[K comparable, V any, E Epoch] struct {
	host        Host[K, V, E]
	rank, ranks int

	slots []*Slot[K, V]
	byKey map[K]*Slot[K, V]
	// sent and taken count messages, letters and broadcasts, the last once for each rank.
	sent, taken uint64

	// As a sender.
	routes  map[K]route
	tickets uint64
	// untracked is the latest ticket of a letter whose element has no route.
	untracked     uint64
	lastForgotten uint64 // the latest ticket at the latest ForgetUnused
	// dirty holds the ranks that have been sent letters since the latest flush.
	dirty       map[int]struct{}
	latestDirty int
	// What elements have sent since the latest flush for their sake.
	elementSent, elementBroadcast bool
	outbox                        fifo.Queue[errand[K, E]]
	backlog                       int // its bytes
	flushes                       int // that are unanswered
	gates                         uint64
	clearances                    map[int]uint64 // the latest from each rank
	forgetting                    bool           // an errand will drop the routes

	// As a letter's first stop.
	detours  map[K]*detour[E]
	detoured map[int]int // letters, by origin
	flushing map[int]E   // origins that wait for theirs

	// As a home, and as a rank that elements have left.
	directory  map[K]int32
	parked     map[K][]*parking[K, E]
	pointers   map[K]int
	supplanted map[K]bool // duplicates that have made way for the true element

	// Broadcasts and moves.
	seen        map[int]uint64
	waiting     []postponed[E]
	log         []logged[E]
	logStart    uint64
	invitations map[invitation]uint64 // to where in the log each began
	arriving    map[K][]Mark
	wishes      map[K]wish[E]
	departures  map[uint64]*departure[K, E]
	boarding    map[quay[E]]*departure[K, E]
	moves       uint64
}

// New returns the machine of one of the given number of ranks.
func New[K comparable, V any, E Epoch](host Host[K, V, E], rank, ranks, elements int) *Machine[K, V, E] {
	return &Machine[K, V, E]{
		host: host, rank: rank, ranks: ranks, latestDirty: -1,
		slots: make([]*Slot[K, V], 0, elements), byKey: make(map[K]*Slot[K, V], elements), directory: map[K]int32{},
		routes: map[K]route{}, dirty: map[int]struct{}{}, clearances: map[int]uint64{},
		detours: map[K]*detour[E]{}, detoured: map[int]int{}, flushing: map[int]E{},
		parked: map[K][]*parking[K, E]{}, pointers: map[K]int{}, supplanted: map[K]bool{},
		seen: map[int]uint64{}, invitations: map[invitation]uint64{}, arriving: map[K][]Mark{},
		wishes: map[K]wish[E]{}, departures: map[uint64]*departure[K, E]{}, boarding: map[quay[E]]*departure[K, E]{},
	}
}

// Place adds an element before any letter is sent. The caller has its home Register it.
func (m *Machine[K, V, E]) Place(key K, v V) *Slot[K, V] {
	s := &Slot[K, V]{Key: key, Value: v, position: int32(len(m.slots))}
	m.slots, m.byKey[key] = append(m.slots, s), s
	return s
}

func (m *Machine[K, V, E]) displace(s *Slot[K, V]) {
	last := len(m.slots) - 1
	m.slots[s.position] = m.slots[last]
	m.slots[s.position].position = s.position
	m.slots[last], m.slots, s.position = nil, m.slots[:last], -1
	delete(m.byKey, s.Key)
}

// Find returns an element of this rank, or nil.
func (m *Machine[K, V, E]) Find(key K) *Slot[K, V] { return m.byKey[key] }

// Len returns how many elements the rank has.
func (m *Machine[K, V, E]) Len() int { return len(m.slots) }

// Slots yields them. None may leave meanwhile.
func (m *Machine[K, V, E]) Slots() iter.Seq[*Slot[K, V]] { return slices.Values(m.slots) }

// Traffic returns what the machine has sent and taken. If the sums over all ranks are equal,
// nothing is under way.
func (m *Machine[K, V, E]) Traffic() (sent, taken uint64) { return m.sent, m.taken }

// Records counts what the machine keeps for letters and elements that are under way, and
// how many locations it has cached.
func (m *Machine[K, V, E]) Records() (transient, routes int) {
	return m.outbox.Len() + m.flushes + len(m.detours) + len(m.detoured) + len(m.flushing) + len(m.parked) + len(m.pointers) + len(m.supplanted) +
		len(m.waiting) + len(m.log) + len(m.invitations) + len(m.arriving) + len(m.wishes) + len(m.departures) + len(m.boarding), len(m.routes)
}

func (m *Machine[K, V, E]) tell(epoch E, rank int, message Message[K]) {
	m.ship(epoch, rank, &message, nil)
}

func (m *Machine[K, V, E]) ship(epoch E, rank int, message *Message[K], cargo []byte) {
	m.sent++
	message.From = m.rank
	m.host.Tell(epoch, rank, message, cargo)
}

// Take acts on another machine's message.
func (m *Machine[K, V, E]) Take(epoch E, message *Message[K], cargo []byte) {
	m.taken++
	switch from := message.From; message.Kind {
	case parcel:
		m.forward(epoch, message)
	case delivered:
		m.onDelivered(message.Key)
	case hint:
		m.onHint(epoch, message.Key, from, message.Number)
	case flush:
		m.onFlush(epoch, from)
	case flushed:
		m.flushes--
		m.pump()
	case cleared:
		m.clearances[from] = message.Number
		m.pump()
	case invite:
		m.invitations[invitation{from, message.Number}] = m.logStart + uint64(len(m.log))
		m.tell(epoch, from, Message[K]{Kind: ready, Number: message.Number, Seen: m.marks()})
	case ready:
		m.when(epoch, message.Seen, func() { m.depart(message.Number) })
	case move:
		m.onMove(epoch, message, cargo)
	default:
		m.onNews(epoch, message)
	}
}
