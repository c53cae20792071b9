// Package tally finds ranks of a host of which one has made a call that tutti serves where
// another has made one that goes to MPI. Neither side would ever hear from the other.
//
// For each communicator a rank counts both kinds in shared memory. Ranks that make the same calls
// pass through the same counts, so neither can lead in one kind while it trails in the other.
//
// The entries also let ranks settle the path of calls that the rules serve, but that a program makes by
// PMPI_ names in order to reach MPI. A communicator keeps to one path, tutti or MPI, until all of its
// ranks wish for the other in the same call. A rank without that wish only counts its call, as ever.
package tally

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/internal/preload/rules"
)

// Entry is a rank's counts for one communicator, on a cache line of their own. The layer of C
// symbols writes the first three words.
type Entry struct {
	// These hold a count each.
	served, passed atomic.Uint64
	// wish is the number of the latest served call in which the rank wanted the other path.
	// It is written before that call is counted.
	wish atomic.Uint64
	// Direct says that the path is MPI. No other rank reads it.
	Direct bool
	id     atomic.Uint32
	_      [32]byte
}

// count is a number of calls, above two fields of four bits: the low bits of the number of served
// calls before the latest, and then its function.
type count uint64

func (c count) calls() uint64 { return uint64(c >> 8) }

func (c count) servedBefore() uint64 { return uint64(c >> 4 & 0xf) }

func (c count) latest() string {
	if c.calls() == 0 {
		return ""
	}
	return fmt.Sprintf(" (last %v)", rules.Function(c&0xf))
}

// Counts are those of a rank at one moment.
type Counts struct{ served, passed count }

func (c Counts) String() string {
	return fmt.Sprintf("%d served%s and %d go to MPI%s", c.served.calls(), c.served.latest(), c.passed.calls(), c.passed.latest())
}

// Conflict reports whether no one sequence of calls leads through both counts.
func (c Counts) Conflict(other Counts) bool {
	byServed, byPassed := cmp.Compare(c.served.calls(), other.served.calls()), cmp.Compare(c.passed.calls(), other.passed.calls())
	return byServed*byPassed < 0 || byPassed == 0 && c.passed.servedBefore() != other.passed.servedBefore()
}

// Entries is how many of a rank's communicators can be compared at once.
const Entries = 4096

// Page holds a rank's entries.
type Page [Entries]Entry

// PageSize is the length of a Page in bytes.
const PageSize = int(unsafe.Sizeof(Page{}))

// Account names an Entry by its rank's place on the host, and by the id that Open gave it.
type Account struct {
	Place int
	ID    uint32
}

// Book is a rank's view of the pages of its host.
type Book struct {
	pages []Page
	own   *Page

	mu     sync.Mutex
	lastID uint32
	taken  [Entries]bool
	open   int
}

// NewBook returns the book of the rank at a place, on pages that start out as zeros.
func NewBook(pages []Page, place int) *Book { return &Book{pages: pages, own: &pages[place]} }

// Open returns a fresh entry, and a number that no other of this rank's has. If the page is
// full, no rank can read the entry.
func (b *Book) Open() (id uint32, e *Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lastID++; b.open == Entries {
		return b.lastID, new(Entry)
	}
	for b.taken[b.lastID%Entries] {
		b.lastID++
	}
	e = &b.own[b.lastID%Entries]
	b.taken[b.lastID%Entries] = true
	b.open++
	e.id.Store(0)
	e.served.Store(0)
	e.passed.Store(0)
	e.wish.Store(0)
	e.Direct = false
	e.id.Store(b.lastID)
	return b.lastID, e
}

// Close lets Open reuse an entry. Until then, the other ranks can still read it.
func (b *Book) Close(e *Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if slot := e.id.Load() % Entries; e == &b.own[slot] {
		b.taken[slot] = false
		b.open--
	}
}

// Read returns an account's counts, unless they are changing or gone.
func (b *Book) Read(a Account) (c Counts, ok bool) {
	e := &b.pages[a.Place][a.ID%Entries]
	id := e.id.Load()
	c.served = count(e.served.Load())
	c.passed = count(e.passed.Load())
	return c, id == a.ID && count(e.served.Load()) == c.served && e.id.Load() == id
}

// Wishes reports whether an account shares the latest wish of own, and whether that is known yet.
// Either all ranks find that all wish, or none does, provided that one that does waits for the others.
func (b *Book) Wishes(a Account, own *Entry) (wishes, known bool) {
	e, call := &b.pages[a.Place][a.ID%Entries], own.wish.Load()
	counted := count(e.served.Load()).calls() >= call
	wishes = e.wish.Load() == call
	if e.id.Load() != a.ID { // it has gone on, or never had an entry
		return false, true
	}
	return wishes, wishes || counted
}
