//go:build !race

package held

import (
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/memory"
)

// StandsIn is false.
const StandsIn = false

// Set is empty; race.go has the contracts.
type Set struct{}

// Buffers is empty.
type Buffers struct{}

// Claimants is empty.
type Claimants struct{}

// End does nothing.
func (*Claimants) End() {}

// Hold does nothing.
func (*Set) Hold(_ *Claimants, _, _ *memory.Memory, _ *element.Layout) Buffers { return Buffers{} }

// Wait does nothing.
func (*Set) Wait() {}

// Return does nothing.
func (Buffers) Return(int) {}

// Offer closes done, unless that is nil.
func (Buffers) Offer(_ int, done chan struct{}) { signal(done) }

// Collect does nothing.
func (Buffers) Collect() {}

// MayLieIn reports false.
func (Buffers) MayLieIn([]byte) bool { return false }
