package codec

import (
	"fmt"
	"hash/fnv"
	"sync/atomic"
	"unsafe"
)

// Ref is a reference to something that each process has its own copy of. Only
// the ID travels; the receiver's [Binder] supplies the Target.
type Ref struct {
	ID     uint64
	Target unsafe.Pointer
}

// Binder resolves the ID of every Ref that is decoded.
type Binder interface {
	Bind(id uint64) unsafe.Pointer
}

// Renumberer is a Binder for an encoding that another run has made. It translates each ID first.
type Renumberer interface {
	Renumber(id uint64) uint64
}

// AliasBit marks the ID of a Ref whose Target is an [*Alias].
const AliasBit = 1

// Alias stands for whatever has a title at the moment, which may be nothing.
type Alias struct {
	Title  string
	object unsafe.Pointer
}

// AliasID returns the ID, in any process, of the alias for a title.
func AliasID(title string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(title)) // a hash takes everything
	return h.Sum64() | AliasBit
}

// Set changes what the alias stands for.
func (a *Alias) Set(object unsafe.Pointer) { atomic.StorePointer(&a.object, object) }

// Get returns that.
func (a *Alias) Get() unsafe.Pointer { return atomic.LoadPointer(&a.object) }

// Object returns what r refers to, or nil.
func (r Ref) Object() unsafe.Pointer {
	if r.ID&AliasBit != 0 && r.Target != nil {
		return (*Alias)(r.Target).Get()
	}
	return r.Target
}

// Unresolved returns, for a Ref without an Object, an error if it is an alias, and otherwise nil.
func (r Ref) Unresolved() error {
	if r.ID&AliasBit == 0 || r.Target == nil {
		return nil
	}
	return fmt.Errorf("the proxy is from a checkpoint, and stands for %s, which this rank does not have: make or load it under that name first", (*Alias)(r.Target).Title)
}
