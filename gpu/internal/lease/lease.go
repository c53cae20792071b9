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
	"time"
	"unsafe"
)

// Slots is the most tokens that a rank can offer and hold at once.
const Slots = 1 << 15

// Board is one rank's slots, in shared memory. Zero marks a free one.
type Board [Slots]atomic.Uint64

// Bytes is the size of a board.
const Bytes = int(unsafe.Sizeof(Board{}))

// At returns the board that lies at an address.
func At(memory unsafe.Pointer) *Board { return (*Board)(memory) }

// Token stands for one offer. Its value is never used again.
type Token struct{ slot, value uint64 }

// Offers reports whether the board's rank still offers t.
func (b *Board) Offers(t Token) bool { return b[t.slot].Load() == t.value }

func (b *Board) holds(t Token) bool {
	for i := range b {
		if b[i].Load() == t.value {
			return true
		}
	}
	return false
}

// Desk is a rank's access to its own board. It is safe for concurrent use.
type Desk struct {
	board *Board

	mu     sync.Mutex
	serial uint64
	used   uint64 // slots from here on have never been
	free   []uint64
}

// NewDesk returns the desk of an empty board. Ranks must have different numbers,
// below 2^16.
func NewDesk(b *Board, number int) *Desk { return &Desk{board: b, serial: uint64(number) << 48} }

// post writes a value to a free slot, or a new value if that is zero.
func (d *Desk) post(value uint64) (Token, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if value == 0 {
		d.serial++
		value = d.serial
	}
	t := Token{d.used, value}
	switch last := len(d.free) - 1; {
	case last >= 0:
		t.slot, d.free = d.free[last], d.free[:last]
	case d.used == Slots:
		return Token{}, fmt.Errorf("ranks that share a GPU can have %d allocations and calls in common", Slots)
	default:
		d.used++
	}
	d.board[t.slot].Store(value)
	return t, nil
}

// Offer returns a new token.
func (d *Desk) Offer() (Token, error) { return d.post(0) }

// Borrow holds a lender's token, if it is still on offer, until the result is
// dropped.
func (d *Desk) Borrow(lender *Board, t Token) (held Token, ok bool, err error) {
	if held, err = d.post(t.value); err != nil {
		return held, false, err
	}
	if !lender.Offers(t) {
		d.Drop(held)
		return Token{}, false, nil
	}
	return held, true, nil
}

// Drop gives back what was borrowed, or ends an offer that nobody holds.
func (d *Desk) Drop(t Token) {
	d.board[t.slot].Store(0)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free = append(d.free, t.slot)
}

// patience bounds the wait for a borrower, which may have died.
const patience = 3 * time.Second

// Withdraw ends an offer, and waits until none of the borrowers holds it. It
// reports false if it gave up on one.
func (d *Desk) Withdraw(t Token, borrowers ...*Board) bool {
	d.Drop(t)
	began := time.Now()
	for _, b := range borrowers {
		for b.holds(t) {
			if time.Since(began) > patience {
				return false
			}
			time.Sleep(100 * time.Microsecond)
		}
	}
	return true
}
