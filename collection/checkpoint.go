package collection

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/agree"
	"github.com/tutti/tutti/internal/checkpoint"
	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/roaming"
	"github.com/tutti/tutti/runtime"
)

// itself is the title under which a checkpoint knows its own collection.
const itself = "itself"

func description[I comparable, E any]() checkpoint.Description {
	return checkpoint.Description{
		Index: codec.Describe(reflect.TypeFor[I]()).Fields(), Element: codec.Describe(reflect.TypeFor[E]()).Fields(), Encoding: codec.Version,
	}
}

// Save writes all elements to a checkpoint in dir, which replaces the one there only when it
// is whole. It is collective, and is called between epochs.
func (p Proxy[I, E]) Save(ctx context.Context, dir string) error {
	const call = "collection.Save"
	n, err := p.node(call)
	if err != nil {
		return err
	}
	defer n.core().Whole(call).End()
	if err := n.settle(ctx, call); err != nil {
		return err
	}
	var invalid error
	n.mu.Lock()
	for t, open := range n.tallies {
		if !open.epoch.Failed() {
			invalid = fmt.Errorf("%s is under way, and would be lost", n.describe(t))
		}
	}
	n.mu.Unlock()
	if err := agree.OnError(ctx, n.comm, call, invalid); err != nil {
		return err
	}
	d, slots := description[I, E](), n.slots()
	d.Groups = n.core().Groups()
	d.Groups[n.object.ID()] = itself
	slices.SortFunc(slots, func(a, b *roaming.Slot[I, resident[E]]) int { return n.indexer.compare(a.Key, b.Key) })
	return checkpoint.Save(ctx, n.comm, dir, d, len(slots), func(record []byte, i int) ([]byte, error) {
		record, err := n.codecs.element.Append(n.appendIndex(record, &slots[i].Key), unsafe.Pointer(slots[i].Value.element))
		if err != nil {
			err = fmt.Errorf("element %v: %w", slots[i].Key, err)
		}
		return record, err
	})
}

// Load is [New] with the elements of a checkpoint, which any number of ranks may have saved.
//
// A proxy inside an element comes to stand for the new collection if it stood for the saved one,
// and otherwise for the one group or collection of the same type and name. If there is none, it is zero.
func Load[I comparable, E any](ctx context.Context, c *runtime.Comm, name, dir string, opts ...Option) (Proxy[I, E], error) {
	const call = "collection.Load"
	defer (*engine.Comm)(c).Whole(call).End()
	n, err := open[I, E](ctx, c, call, name, 0, opts)
	if err != nil {
		return Proxy[I, E]{}, err
	}
	local, proxies := map[I]*E{}, &rebinder{comm: n.core(), now: map[string]uint64{itself: n.object.ID()}}
	for id, title := range n.core().Groups() {
		if _, ambiguous := proxies.now[title]; ambiguous {
			id = 0
		}
		proxies.now[title] = id
	}
	err = checkpoint.Load(ctx, c, dir, description[I, E](), func(saved *checkpoint.Description, record []byte) error {
		var i I
		e := new(E)
		proxies.saved = saved.Groups
		record, err := n.codecs.index.DecodeFirst(record, unsafe.Pointer(&i), nil)
		if err == nil {
			err = n.codecs.element.Decode(record, unsafe.Pointer(e), proxies)
		}
		local[i] = e
		return err
	})
	if err != nil {
		n.object.Abandon()
		return Proxy[I, E]{}, err
	}
	return n.populate(ctx, call, local)
}

// rebinder finds what the proxies in a checkpoint stand for now.
type rebinder struct {
	comm  *engine.Comm
	saved map[uint64]string
	now   map[string]uint64
}

// Renumber implements codec.Renumberer.
func (r *rebinder) Renumber(id uint64) uint64 { return r.now[r.saved[id]] }

// Bind implements codec.Binder.
func (r *rebinder) Bind(id uint64) unsafe.Pointer { return r.comm.Bind(id) }
