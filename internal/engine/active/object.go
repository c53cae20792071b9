package active

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Handler is one method of a rank's object. Only the goroutine that runs handlers calls it.
type Handler interface {
	// Handle decodes a message and calls the method, without the rank's lock.
	Handle(ctx context.Context, payload []byte) error
	// HandleBatch is Handle for count messages, one after another.
	HandleBatch(ctx context.Context, count int, payload []byte) error
	// Answer is Handle for a method that replies. Its error is the caller's.
	Answer(ctx context.Context, payload []byte) (reply *pool.Long, err error)
	// Prepare may use idle time to get ready for more long messages like the last.
	Prepare()
}

// These flags, beside a method's index, say which of a Handler's methods a message is for.
const (
	batched = 1 << (29 + iota)
	asks
)

// Method is a handler and its name, such as "solver.Summed".
type Method struct {
	Name    string
	Message wire.Element
	Handler Handler // nil if only other ranks have the method

	stream *stream // of its latest reduction
	// unlike holds, by position in the group, the message types that are not Message. That
	// of a rank without the method is zero.
	unlike map[int]wire.Element
}

// Object is a rank's member of an object group.
type Object struct {
	scheduler *Scheduler
	channel   *coll.Channel
	programs  *coll.Programs
	team      *team.Team
	id        uint64
	name      string
	methods   []Method
	// owner is the typed group, which Resolve hands back to its package.
	owner     unsafe.Pointer
	destroyed bool
	carrier   bool
	// title is the type and the name.
	title string
	// mixed says that the ranks' methods differ.
	mixed bool
	tree
}

// Group describes an object group. All ranks give the same name, and the same name of
// the object's type.
type Group struct {
	Name, Type string
	// Call names the program's, unless that is objgroup.New.
	Call    string
	Methods []Method
	// Carrier makes the object one; see [Object.Carry].
	Carrier bool
	// Invalid, unless nil, is what is wrong with the arguments.
	Invalid error
	// Adopt is otherwise called before any message can be handled.
	Adopt func(*Object) unsafe.Pointer
	// Renumber is told, for each of Methods, by which index to refer to it, if the ranks'
	// methods differ. It too is called before any message can be handled.
	Renumber func(method, index int)
}

// NewObject is collective.
func (s *Scheduler) NewObject(ctx context.Context, ch *coll.Channel, g Group) error {
	label, c := &plan.Label{Call: cmp.Or(g.Call, "objgroup.New"), Arguments: fmt.Sprintf("%q, %s", g.Name, g.Type)}, ch.Comm()
	s.loop.Lock()
	var err *fault.Error
	if ctx != nil { // otherwise the barrier refuses it, for all ranks to hear
		err = cmp.Or(s.inForeground(ctx, c, label.Call), s.loop.MayWait(ctx, label.Call))
	}
	if err != nil {
		s.loop.Unlock()
		return err
	}
	if g.Invalid != nil || ctx == nil {
		s.loop.Unlock()
		return ch.Run(ctx, &coll.Call{Spec: plan.Spec{Label: label}, Invalid: g.Invalid})
	}
	// A rank that leaves the barrier first may send at once.
	o := &Object{scheduler: s, channel: ch, programs: ch.Programs(), team: c.Team(), id: c.NextChild() &^ codec.AliasBit, name: g.Name, methods: g.Methods, carrier: g.Carrier, title: g.Type + " " + strconv.Quote(g.Name)}
	o.owner, s.objects[o.id] = g.Adopt(o), o
	o.takeTitle()
	if !c.IsWorld() {
		groupsOf(c)[o] = struct{}{}
	}
	if o.hasTree() {
		s.loop.Relay()
	}
	s.loop.Unlock()
	if err := o.compareMethods(ctx, label, g.Renumber); err != nil {
		o.retire()
		return err
	}
	return nil
}

// ID is the same on all ranks of the group.
func (o *Object) ID() uint64 { return o.id }

// Resolve returns the owner of another group's member on this rank, or nil.
func (o *Object) Resolve(id uint64) unsafe.Pointer { return o.scheduler.Resolve(id) }

// Resolve returns the owner of a group's member on this rank, or an alias, or nil.
func (s *Scheduler) Resolve(id uint64) unsafe.Pointer {
	s.loop.Lock()
	defer s.loop.Unlock()
	if other := s.objects[id]; other != nil {
		return other.owner
	}
	return s.titles[id].keep()
}

// Destroy is collective, unless the group's communicator is closed.
func (o *Object) Destroy(ctx context.Context) error {
	const call = "objgroup.Destroy"
	loop := o.scheduler.loop
	loop.Lock()
	if o.destroyed && o.channel.Comm().Closed() {
		loop.Unlock()
		return nil
	}
	_, err := o.enter(ctx, call)
	if err == nil || err.Kind == fault.ErrCancelled { //nolint:errorlint // a kind is never wrapped
		err = loop.MayWait(ctx, call)
	}
	alone := o.channel.Comm().Closed()
	loop.Unlock()
	if err != nil {
		return err
	}
	defer o.retire()
	if alone {
		return nil
	}
	return o.channel.Barrier(ctx, &plan.Label{Call: call, Arguments: strconv.Quote(o.name)})
}

// retire is called without the lock.
func (o *Object) retire() {
	s := o.scheduler
	s.loop.Lock()
	defer s.loop.Unlock()
	if g, ok := o.channel.Comm().Part(comm.Groups).(groups); ok {
		delete(g, o)
	}
	o.free()
}

// groups are those of a communicator, which end with it.
type groups map[*Object]struct{}

func groupsOf(c *comm.Comm) groups {
	if c.Part(comm.Groups) == nil {
		c.Attach(comm.Groups, groups{})
	}
	return c.Part(comm.Groups).(groups)
}

// Failed implements comm.Part.
func (groups) Failed(*fault.Error) {}

// Closed implements comm.Part.
func (g groups) Closed() {
	for o := range g {
		o.free()
	}
	clear(g)
}

func (o *Object) free() {
	s := o.scheduler
	if o.destroyed {
		return
	}
	o.destroyed, s.lastObject = true, nil
	o.dropTitle()
	if s.unprepared = nil; !s.loop.Handling() {
		s.delivery.handler = nil
	}
	for i := range o.methods {
		o.methods[i].Handler = nil // spare reductions may still lead here
		if stream := o.methods[i].stream; stream != nil {
			o.methods[i].stream = nil
			stream.dropIfIdle()
		}
	}
	// What stays for late messages is the name and the tree, not the program's object.
	remains := &Object{scheduler: s, team: o.team, id: o.id, name: o.name, title: o.title, destroyed: true}
	s.objects[o.id] = remains
	if old, ok := s.destroyed.Add(remains); ok {
		delete(s.objects, old.id)
		s.inbox.Forget(old.id)
	}
}

// object returns the object with an identifier, or nil.
func (s *Scheduler) object(id uint64) *Object {
	if s.lastObject == nil || s.lastObject.id != id {
		s.lastObject = s.objects[id]
	}
	return s.lastObject
}

func (o *Object) gone(call string) *fault.Error {
	rank := o.scheduler.rank
	return fault.New(fault.ErrClosed, call, []int{rank}, "group %q is destroyed on rank %d, by Destroy or with its communicator", o.name, rank)
}

func (o *Object) outOfRange(call string, rank int) *fault.Error {
	return fault.BadArgument(call, o.scheduler.rank, "rank %d is out of range for the %d ranks of group %q", rank, o.team.Size(), o.name)
}

// enter returns the epoch of a call on the group, if the call may go ahead.
func (o *Object) enter(ctx context.Context, call string) (*Epoch, *fault.Error) {
	s := o.scheduler
	if !s.loop.Usable() || ctx == nil {
		return nil, s.inForeground(ctx, o.channel.Comm(), call)
	}
	switch ep := s.epochOf(ctx); {
	case ep == nil:
		return nil, s.inForeground(ctx, o.channel.Comm(), call)
	case o.destroyed:
		return nil, o.gone(call)
	case ep.failure != nil:
		return nil, ep.failure.In(call)
	case ep.ended:
		return nil, fault.New(fault.ErrClosed, call, []int{s.rank}, "the context's epoch has ended on rank %d", s.rank)
	case ctx.Err() != nil:
		return nil, fault.GaveUp(call, s.rank, nil, ctx.Err())
	default:
		return ep, nil
	}
}
