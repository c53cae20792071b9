// Package roaming delivers letters to elements that move between ranks: each exactly once, and
// those of one sender in order. It is a pure state machine. It needs only that messages between
// two ranks keep their order, broadcasts included; docs/architecture.md has the protocol.
package roaming

// Letter is what an element is sent. This package knows only the methods below.
type Letter struct {
	Method  int
	Payload []byte
	// Origin is the rank that sent it, and Ticket its number there. It follows After of that
	// rank's broadcasts.
	Origin        int
	Ticket, After uint64
}

// Methods from MigrateTo down ask the element to move to rank MigrateTo - Method.
const (
	Remove    = -1
	MigrateTo = -2
)

// Kind says what a Message is.
type Kind uint8

// The kinds, and the fields that each uses.
const (
	// parcel has Letters for Key, which rank Rank could not deliver itself.
	parcel    Kind = iota
	delivered      // Key's parcel
	hint           // Key is at the sender, which has delivered the letter with ticket Number

	flush   // asks to be told when all letters that came before have been delivered
	flushed // answers it
	cleared // all that was sent before gate Number has been delivered

	invite // has the receiver keep broadcasts for the elements of move Number
	ready  // answers it, with those Seen so far
	move   // brings Keys, which have had the broadcasts Seen, as cargo

	inserted // tells the home of Keys that they are at the sender
	moved    // likewise, and that they came from rank Rank
	removed  // likewise, that they are gone
	settled  // answers inserted and moved
	refused  // answers inserted, for Keys that exist already
	forget   // tells the rank that Keys came from that their home knows
)

// Message is what machines send each other, apart from letters on their first way.
type Message[K comparable] struct {
	Kind       Kind
	Last       bool
	From, Rank int
	Number     uint64
	Key        K
	Keys       []K
	Letters    []Letter
	Seen       []Mark
	Gates      []Gate
}

// Gate is what letters from the elements of a move must wait for, in their own machine if Machine
// is zero, and otherwise in another collection's.
type Gate struct{ Machine, Number uint64 }

// Mark says how many broadcasts of one origin have been delivered.
type Mark struct {
	Origin int
	Count  uint64
}

// Epoch is what a letter or message is sent under. Whatever a machine puts off, it keeps open.
type Epoch interface {
	comparable
	Keep()
	Release()
	Failed() bool
}

// Host is a machine's rank.
type Host[K comparable, V any, E Epoch] interface {
	// Home returns the rank that always knows where an element is.
	Home(K) int
	// Post has a rank's machine Receive a letter, Broadcast has all Hear one, and Tell has one
	// Take a message. None of them does so before it returns.
	Post(epoch E, rank int, to K, l Letter)
	Broadcast(epoch E, l Letter)
	Tell(epoch E, rank int, m *Message[K], cargo []byte)

	// Deliver runs a handler. Meanwhile the machine may be asked to Send, Broadcast and Insert.
	Deliver(epoch E, to *Slot[K, V], l *Letter)
	// Pack appends an element that is about to leave to a cargo, or reports that it must stay.
	// Arrived follows its arrival. Both may call the machine as Deliver may.
	Pack(epoch E, s *Slot[K, V], cargo []byte) (more []byte, ok bool)
	Arrived(epoch E, s *Slot[K, V])
	// Unpack takes an element off the front of a cargo.
	Unpack(cargo []byte, v *V) (rest []byte)
	// Dropped says that an element has been removed, or else was inserted although it existed.
	Dropped(epoch E, s *Slot[K, V], duplicate bool)
	// Gates has the machines of the other collections that elements have sent to Gate a move, and
	// Await has one of those Await it.
	Gates(epoch E, to int) []Gate
	Await(epoch E, from int, g Gate)
	// Hold adds to the bytes of the letters that the rank has yet to see delivered.
	Hold(epoch E, bytes int)
	// Park keeps an epoch open, until leave, for letters to an element that does not exist. If
	// the epoch fails first, it calls drop, which leaves.
	Park(epoch E, key K, drop func()) (leave func())
}
