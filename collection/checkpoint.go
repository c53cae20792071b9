package collection

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective"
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
	titles, err := collective.GatherValues(ctx, n.comm, n.core().Titles(), 0)
	if err != nil {
		return err
	}
	d.Groups = map[uint64]string{}
	for _, own := range titles {
		maps.Copy(d.Groups, own)
	}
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
// and otherwise for the latest group or collection of the same type and name, even one that is made
// or loaded later. While there is none, calls on the proxy fail and name it.
func Load[I comparable, E any](ctx context.Context, c *runtime.Comm, name, dir string, opts ...Option) (Proxy[I, E], error) {
	const call = "collection.Load"
	defer (*engine.Comm)(c).Whole(call).End()
	n, err := open[I, E](ctx, c, call, name, 0, opts)
	if err != nil {
		return Proxy[I, E]{}, err
	}
	local, proxies := map[I]*E{}, &rebinder{comm: n.core(), own: n.object.ID(), aliases: map[string]uint64{}}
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
	if err == nil {
		err = proxies.share(ctx, c)
	}
	if err != nil {
		n.object.Abandon()
		return Proxy[I, E]{}, err
	}
	return n.populate(ctx, call, local)
}

// rebinder finds what the proxies in a checkpoint stand for now.
type rebinder struct {
	comm    *engine.Comm
	own     uint64
	saved   map[uint64]string
	aliases map[string]uint64 // those that this rank's elements hold
}

// Renumber implements codec.Renumberer.
func (r *rebinder) Renumber(id uint64) uint64 {
	switch title := r.saved[id]; {
	case title == "":
		return 0
	case title == itself:
		return r.own
	case r.aliases[title] == 0:
		r.aliases[title] = r.comm.Alias(title)
	}
	return r.aliases[r.saved[id]]
}

// share is collective. It tells every rank of all aliases, since their elements may move to any.
func (r *rebinder) share(ctx context.Context, c *runtime.Comm) error {
	all, err := collective.GatherValues(ctx, c, r.aliases, 0)
	if err != nil {
		return err
	}
	for _, own := range all {
		maps.Copy(r.aliases, own)
	}
	err = collective.BroadcastValue(ctx, c, &r.aliases, 0)
	for title := range r.aliases {
		r.comm.Alias(title)
	}
	return err
}

// Bind implements codec.Binder.
func (r *rebinder) Bind(id uint64) unsafe.Pointer { return r.comm.Bind(id) }
