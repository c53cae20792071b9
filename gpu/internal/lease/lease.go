// Package lease lets a rank lend something to another rank of its host, and take
// it back without that rank's help, even after their communicator has failed.
//
// Each rank writes only its own board, which the others read. The lender posts a
// token and the borrower a copy, and each then looks at the other's board. Either
// the borrower sees that the token is gone, or the lender sees that it is held.
package lease

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Slots is the most tokens that a rank can offer and hold at once.
const Slots = 1 << 15

// Board is one rank's, in shared memory.
type Board struct {
	// owner is written before any other rank is shown the board.
	owner process
	// Slots from used on have never been. Zero marks a free one.
	used  atomic.Uint64
	slots [Slots]atomic.Uint64
}

// Bytes is the size of a board.
const Bytes = int(unsafe.Sizeof(Board{}))

// At returns the board that lies at an address.
func At(memory unsafe.Pointer) *Board { return (*Board)(memory) }

// Token stands for one offer. Its value is never used again.
type Token struct{ slot, value uint64 }

func (b *Board) holds(t Token) bool {
	for i := range min(b.used.Load(), Slots) { // a closed rank's board may hold anything
		if b.slots[i].Load() == t.value {
			return true
		}
	}
	return false
}

// Desk is a rank's access to its own board, and to those of its neighbours. Once it has met
// them, it is safe for concurrent use.
type Desk struct {
	board      *Board
	neighbours map[int]*Board // by rank
	watch      func(look func() bool)

	mu     sync.Mutex
	serial uint64
	free   []uint64
}

// NewDesk returns the desk of an empty board. Ranks must have different numbers, below 2^16.
// watch waits until look returns true.
func NewDesk(b *Board, number int, watch func(look func() bool)) *Desk {
	b.owner = self()
	return &Desk{board: b, neighbours: map[int]*Board{}, watch: watch, serial: uint64(number) << 48}
}

// Meet adds a neighbour.
func (d *Desk) Meet(rank int, b *Board) { d.neighbours[rank] = b }

// Offers reports whether a neighbour still offers t.
func (d *Desk) Offers(lender int, t Token) bool {
	return d.neighbours[lender].slots[t.slot].Load() == t.value
}

// Bereaved reports whether a neighbour's process has ended.
func (d *Desk) Bereaved() bool {
	for _, b := range d.neighbours {
		if b.owner.endedFor(d.board.owner) {
			return true
		}
	}
	return false
}

// post writes a value to a free slot, or a new value if that is zero.
func (d *Desk) post(value uint64) (Token, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if value == 0 {
		d.serial++
		value = d.serial
	}
	t := Token{d.board.used.Load(), value}
	switch last := len(d.free) - 1; {
	case last >= 0:
		t.slot, d.free = d.free[last], d.free[:last]
	case t.slot == Slots:
		return Token{}, fmt.Errorf("ranks that share a GPU can have %d allocations and calls in common", Slots)
	default:
		d.board.used.Add(1)
	}
	d.board.slots[t.slot].Store(value)
	return t, nil
}

// Offer returns a new token.
func (d *Desk) Offer() (Token, error) { return d.post(0) }

// Borrow holds a lender's token, if it is still on offer, until the result is
// dropped.
func (d *Desk) Borrow(lender int, t Token) (held Token, ok bool, err error) {
	if held, err = d.post(t.value); err != nil {
		return held, false, err
	}
	if !d.Offers(lender, t) {
		d.Drop(held)
		return Token{}, false, nil
	}
	return held, true, nil
}

// Drop gives back what was borrowed, or ends an offer that nobody holds.
func (d *Desk) Drop(t Token) {
	d.board.slots[t.slot].Store(0)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free = append(d.free, t.slot)
}

// Withdraw ends an offer, and waits until no neighbour holds it, other than one whose
// process has ended.
func (d *Desk) Withdraw(t Token) {
	d.Drop(t)
	for _, b := range d.neighbours {
		d.watch(func() bool { return !b.holds(t) || b.owner.endedFor(d.board.owner) })
	}
}
