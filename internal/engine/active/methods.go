package active

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// Ranks that were built from different sources may have different methods. They learn each
// other's when the group is made, so that messages need carry no type, and only one that
// its receiver would misread is refused.

// catalogue holds the message types of a rank's methods, by the methods' names.
type catalogue map[string]wire.Element

// compareMethods is collective, and a barrier. It is called without the lock.
func (o *Object) compareMethods(ctx context.Context, label *plan.Label, renumber func(method, index int)) error {
	own := catalogue{}
	for _, m := range o.methods {
		own[m.Name] = m.Message
	}
	text := wire.Describe(own)
	// The greatest complement is that of the least hash.
	most := []uint64{text.Hash, ^text.Hash, uint64(len(text.JSON))}
	err := coll.Exchange(ctx, o.channel, plan.Spec{Collective: schedule.Allreduce, Op: kernel.Max, Label: label}, most, most)
	if err != nil || most[0] == ^most[1] {
		return err
	}
	all, err := o.gatherCatalogues(ctx, label, text.JSON, int(most[2]))
	if err != nil {
		return err
	}
	if o.carrier {
		return o.unlikeCarriers(label.Call, all)
	}
	o.merge(all, renumber)
	return o.channel.Barrier(ctx, label) // so that no message comes before the merge
}

// gatherCatalogues returns each rank's, given this one's text and the length of the longest.
func (o *Object) gatherCatalogues(ctx context.Context, label *plan.Label, own []byte, longest int) ([]catalogue, error) {
	padded, texts := slices.Concat(own, bytes.Repeat([]byte{' '}, longest-len(own))), make([]byte, longest*o.team.Size())
	if err := coll.Exchange(ctx, o.channel, plan.Spec{Collective: schedule.Allgather, Label: label, Rare: true}, texts, padded); err != nil {
		return nil, err
	}
	all, decoded := make([]catalogue, o.team.Size()), map[string]catalogue{}
	for i, rank := range o.team.Members() {
		text := texts[i*longest:][:longest]
		if all[i] = decoded[string(text)]; all[i] != nil {
			continue
		}
		if err := json.Unmarshal(text, &all[i]); err != nil {
			return nil, fault.New(fault.ErrPeerFailed, label.Call, []int{rank}, "rank %d sent a malformed list of handlers", rank).Because(err)
		}
		decoded[string(text)] = all[i]
	}
	return all, nil
}

// merge numbers the methods of all ranks alike, and notes where each is unlike this rank's.
// It takes the lock.
func (o *Object) merge(all []catalogue, renumber func(method, index int)) {
	union := catalogue{}
	for _, c := range all {
		maps.Copy(union, c)
	}
	names := slices.Sorted(maps.Keys(union))
	methods := make([]Method, len(names))
	o.scheduler.loop.Lock()
	defer o.scheduler.loop.Unlock()
	for i, m := range o.methods {
		m.unlike = map[int]wire.Element{}
		for position, c := range all {
			if theirs := c[m.Name]; theirs.Hash != m.Message.Hash {
				m.unlike[position] = theirs
			}
		}
		index, _ := slices.BinarySearch(names, m.Name)
		methods[index] = m
		renumber(i, index)
	}
	o.methods, o.mixed = methods, true
}

// checkRecipients is refuseUnlike for the epoch of ctx.
func (o *Object) checkRecipients(ctx context.Context, call string, method int, recipient func(int) bool) *fault.Error {
	ep, err := o.enter(ctx, call)
	if err != nil {
		return err
	}
	return o.refuseUnlike(ep, call, method, recipient)
}

// refuseUnlike fails an epoch if a recipient, given by its position, cannot read a
// message for the method.
func (o *Object) refuseUnlike(ep *Epoch, call string, method int, recipient func(int) bool) *fault.Error {
	if !o.mixed {
		return nil
	}
	m, first := &o.methods[method&^asks], o.team.Size()
	for position := range m.unlike {
		if position < first && recipient(position) {
			first = position
		}
	}
	theirs, found := m.unlike[first]
	if !found {
		return nil
	}
	ranks, expects := []int{o.scheduler.rank, o.team.Members()[first]}, "has no such handler"
	if theirs != (wire.Element{}) {
		expects = "expects " + theirs.Against(m.Message)
	}
	err := fault.New(fault.ErrMismatch, call, ranks, "%s disagree on the message type of handler %s of group %q: rank %d sent %s, rank %d %s",
		fault.Ranks(ranks), m.Name, o.name, ranks[0], m.Message.Against(theirs), ranks[1], expects)
	ep.fail(err, false)
	return err
}
