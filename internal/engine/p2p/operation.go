package p2p

import (
	"context"
	"strconv"
	"unsafe"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/match"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Transfer is a send, a receive or both at once.
type Transfer struct {
	Call string
	Type *element.Layout

	Sends       bool
	To, SendTag int
	Src         memory.Memory

	Receives      bool
	From, RecvTag int
	Dst           memory.Memory
	// Probe has the receive describe the message and leave it.
	// Immediate has it report no message instead of waiting for one.
	Probe, Immediate bool
	// Exactly refuses a message that is shorter than Dst.
	Exactly bool
	// Detour may be set for a send or a receive alone.
	Detour *Detour
	// Usable, unless nil, reports whether the Scattered memory of a send or a receive alone may be used
	// yet. Until then the message is matched, but withheld. It is called without the lock, by Run or Release.
	Usable func() bool
	// Grow, unless nil, stands in for Dst. It is called under the lock with the message's count.
	Grow func(count int) memory.Memory
}

// NoRank is the peer with which a transfer does nothing.
const NoRank = match.Any + 1

// NoMessage is the status of an Immediate probe that has found none.
var NoMessage = Status{Count: -1}

// Owner is told when an operation that no goroutine need wait for is Ready.
type Owner interface{ Finished() }

// Operation is a Transfer under way. A half that is not wanted is done.
type Operation struct {
	mailbox *Mailbox
	call    string
	layout  *element.Layout
	width   int
	owner   Owner
	detour  *Detour // or nil
	// steady says that its memory may be used in direct transfers.
	steady bool
	// ctx is that of a blocking call.
	ctx context.Context
	// detached says that its call has returned.
	detached bool

	sending, sends bool
	src            memory.Memory
	out            link.Outgoing
	receive        receive

	abandoned *fault.Error
	entry     progress.Entry
	subject   observe.Subject
}

// Run runs t to its end. It takes the lock.
func (p *Post) Run(ctx context.Context, c *comm.Comm, t *Transfer) (Status, error) {
	loop := p.loop
	loop.Enter()
	defer loop.Unlock()
	if ob := loop.Observer(); ob != nil {
		ob.Enter(t.Call, c.Name(), t.Bytes())
		defer ob.Leave()
	}
	if loop.Handling() && t.Receives && !t.Immediate && t.From != NoRank && ctx != nil {
		if err := loop.MayWait(ctx, t.Call); err != nil {
			return Status{}, err
		}
	}
	sent, err := p.begin(ctx, c, t)
	if err != nil {
		return Status{}, err
	}
	if sent && !t.Receives && t.From != NoRank {
		p.network.Linger()
		return Status{}, nil
	}
	if t.Receives && sent == t.Sends {
		if status, ok := p.Mailbox(c).takeNext(t); ok {
			p.network.Linger()
			return status, nil
		}
	}
	o := p.operations.Get()
	o.ctx, o.steady = ctx, p.network.Steady(true)
	o.start(p.Mailbox(c), t, sent)
	if t.Immediate && !o.Ready() {
		o.receive.withdraw(nil)
		o.receive.status = NoMessage
	}
	if !o.Ready() {
		if p.waiting++; t.Usable != nil {
			o.Release(ctx, t.Usable)
		}
		loop.Wait(ctx, o, &o.entry)
		p.waiting--
	}
	o.Linger()
	status, err := o.receive.status, o.Err()
	p.operations.Put(o)
	return status, fault.AsError(err)
}

// Waiting reports whether a goroutine is waiting in Run.
func (p *Post) Waiting() bool { return p.waiting > 0 }

func (p *Post) check(ctx context.Context, c *comm.Comm, t *Transfer) *fault.Error {
	switch size, rank := c.Team().Size(), p.loop.Rank(); {
	case ctx == nil:
		return fault.Refused(t.Call, rank, fault.ErrNilContext)
	case t.Type.Err() != nil:
		return fault.Refused(t.Call, rank, t.Type.Err())
	case t.Sends && (t.To < 0 || t.To >= size):
		return fault.BadArgument(t.Call, rank, "destination %s is out of range for %d ranks", spell(t.To, "AnySource"), size)
	case t.Sends && t.SendTag < 0:
		return fault.BadArgument(t.Call, rank, "tag %s is negative", spell(t.SendTag, "AnyTag"))
	case t.Sends && t.Src.Len > wire.MaxMessage:
		return fault.BadArgument(t.Call, rank, "a message has %d elements: the limit is %d", t.Src.Len, uint64(wire.MaxMessage))
	case t.Receives && t.From != match.Any && (t.From < 0 || t.From >= size):
		return fault.BadArgument(t.Call, rank, "source %d is out of range for %d ranks", t.From, size)
	case t.Receives && t.RecvTag != match.Any && t.RecvTag < 0:
		return fault.BadArgument(t.Call, rank, "tag %d is negative", t.RecvTag)
	case !c.Usable():
		return c.Unusable(t.Call)
	}
	return nil
}

// spell gives a rank or tag as the program wrote it.
func spell(n int, wildcard string) string {
	if n == match.Any {
		return wildcard
	}
	return strconv.Itoa(n)
}

// begin checks a transfer, and reports whether its send was short enough to be over already.
func (p *Post) begin(ctx context.Context, c *comm.Comm, t *Transfer) (sent bool, err *fault.Error) {
	t.Sends, t.Receives = t.Sends && t.To != NoRank, t.Receives && t.From != NoRank
	if err := p.check(ctx, c, t); err != nil {
		return false, err
	}
	members := c.Team().Members()
	if ctx.Err() != nil {
		w := diagnose.Wait{Call: t.Call, Comm: c.Describe()}
		if t.Receives && t.From != match.Any {
			w.Needs = []int{members[t.From]}
		}
		if t.Sends {
			w.Others = []int{members[t.To]}
		}
		return false, p.loop.Interruption(ctx, w)
	}
	if !t.Sends {
		return false, nil
	}
	to, size := p.network.Peer(members[t.To]), t.Src.Len*widthOf(t.Type)
	m := p.Mailbox(c)
	if err := to.Overfull(t.Call, size); err != nil && !t.Receives && m.posted.Accepting(match.Address{Rank: to.Rank(), Tag: t.SendTag}) == nil {
		return false, err
	}
	m.introduce(to, t.Type)
	sent = t.Src.Scattered == nil && t.Type.Size() > 0 && to.Put(c.ID(), uint64(t.SendTag), t.Type.Hash(), t.Src.Base, size)
	p.network.Count(1, size)
	observeSend(p.loop.Observer(), c, to.Rank(), t)
	return sent, nil
}

// widthOf returns an element's size in a message. One of size zero takes a byte, since the
// receiver counts elements by the message's length.
func widthOf(l *element.Layout) int { return max(l.Size(), 1) }

// Start makes a zero Operation of t, which then advances whenever the rank does.
func (p *Post) Start(ctx context.Context, c *comm.Comm, t *Transfer, o *Operation) *fault.Error {
	sent, err := p.begin(ctx, c, t)
	if err == nil {
		o.steady, o.detached = p.network.Steady(false), true
		o.start(p.Mailbox(c), t, sent)
	}
	return err
}

func (o *Operation) start(m *Mailbox, t *Transfer, sent bool) {
	r, network, members := &o.receive, m.post.network, m.comm.Team().Members()
	o.mailbox, o.call, o.layout, o.width = m, t.Call, t.Type, widthOf(t.Type)
	r.operation, r.done, o.sends, o.detour, o.subject = o, !t.Receives, t.Sends, t.Detour, m.post.loop.Observer().Current()
	if t.From == NoRank {
		r.status = Status{Source: NoRank, Tag: match.Any}
	}
	if t.Receives {
		r.exactly, r.grow, r.withheld = t.Exactly, t.Grow, t.Usable != nil
		r.wanted.Rank, r.wanted.Tag, r.memory, r.probe = match.Any, t.RecvTag, o.carried(t.Dst), t.Probe
		if t.From != match.Any {
			r.wanted.Rank, r.from = members[t.From], network.Peer(members[t.From])
		}
		r.post()
	}
	if t.Sends && !sent {
		o.sending, o.src = true, o.carried(t.Src)
		out, h := &o.out, &o.out.Header
		h.Kind, h.Stream, h.Shape, h.Count = wire.Message, m.comm.ID(), uint64(t.SendTag), t.Type.Hash()
		out.Detached, out.Duplex = o.detached, !o.detached && !r.done
		out.Committed, out.Withheld = !r.Cancellable(), t.Usable != nil
		out.Source, out.Size, out.Unit = (*source)(o), t.Src.Len*o.width, o.width
		o.offerDetour()
		network.Peer(members[t.To]).Start(out)
		o.noteDetour()
	}
}

// carried returns the memory that a message's bytes come from or go to.
func (o *Operation) carried(m memory.Memory) memory.Memory {
	if o.layout.Size() == 0 {
		m.Scattered = nowhere{}
	}
	return m
}

// nowhere reads as zero bytes, and drops what is written to it.
type nowhere struct{}

func (nowhere) Run(int) (unsafe.Pointer, int)     { return nil, 0 }
func (nowhere) Pack(dst unsafe.Pointer, _, n int) { clear(unsafe.Slice((*byte)(dst), n)) }
func (nowhere) Unpack(unsafe.Pointer, int, int)   {}

// source is an operation as the source of its send.
type source Operation

func (s *source) Fill(payload []byte, offset int) (ok bool) {
	if s.src.Scattered != nil {
		defer s.mailbox.post.loop.Contain()
	}
	fill := s.out.Peer().BeginFill(&s.src, len(payload))
	s.src.Read(memory.Start(payload), offset/s.width, len(payload)/s.width, s.width, fill.Stream)
	fill.End()
	return true
}

func (s *source) Shared() int { return s.src.InHeap(s.mailbox.post.network.Heap(), s.width) }

func (s *source) Run() []byte { return (*Operation)(s).lendable(&s.src, s.out.Size) }

func (o *Operation) lendable(m *memory.Memory, bytes int) []byte {
	if !o.steady {
		return nil
	}
	return m.Bytes(bytes)
}

func (s *source) Sent() {
	s.sending, s.src = false, memory.Memory{}
	(*Operation)(s).noteDetour()
	(*Operation)(s).advanced()
}

// Notify has an owner told once the operation is Ready, which may be now.
func (o *Operation) Notify(owner Owner) {
	o.owner = owner
	o.advanced()
}

func (o *Operation) advanced() {
	if owner := o.owner; owner != nil && o.Ready() {
		o.owner = nil
		if network := o.mailbox.post.network; o.failed() {
			network.OnSettled(owner.Finished)
		} else {
			owner.Finished()
		}
	}
}

// Entry returns the operation's line in the account of waits.
func (o *Operation) Entry() *progress.Entry { return &o.entry }

// Attend says that a goroutine now waits for the operation.
func (o *Operation) Attend() { o.out.Attend() }

// Receiving reports whether the receive has yet to end.
func (o *Operation) Receiving() bool { return !o.receive.done }

// MayUse reports whether the operation may yet read or write an allocation.
func (o *Operation) MayUse(allocation []byte) bool {
	return o.src.MayLieIn(allocation) || o.receive.memory.MayLieIn(allocation)
}

// Status describes the message that was received.
func (o *Operation) Status() Status { return o.receive.status }

func (o *Operation) failed() bool { return o.abandoned != nil || o.receive.err != nil }

// Linger follows a wait. It sees the frames of a send off, or waits for the memory of an
// operation that has failed.
func (o *Operation) Linger() {
	if network := o.mailbox.post.network; o.failed() {
		network.Settle()
	} else if o.sends {
		network.Linger()
	}
}

// Err returns the error of an operation that is Ready.
func (o *Operation) Err() *fault.Error {
	if o.abandoned != nil {
		return o.abandoned
	}
	if c := o.mailbox.comm; o.receive.err != nil && c.Failure() != nil {
		c.Reported()
		return c.Failure().In(o.call)
	}
	return o.receive.err
}

// Ready implements progress.Task.
func (o *Operation) Ready() bool { return !o.sending && o.receive.done }

// Poll implements progress.Task.
func (o *Operation) Poll() bool {
	r, p := &o.receive, o.mailbox.post
	if o.sending {
		o.out.Poll()
	}
	switch {
	case r.done, r.in != nil && r.in.Direct():
	case r.from != nil && o.sending:
		r.from.Await(0)
	case r.from != nil:
		r.from.Await(p.loop.Spins() / 8)
	default:
		p.loop.Sweep(progress.Lazy)
	}
	p.network.Advance(progress.Thorough)
	return o.Ready()
}

// Abandon implements progress.Subject: it withdraws what is left.
func (o *Operation) Abandon(err *fault.Error) {
	o.abandoned = err
	if o.out.Queued() {
		o.mailbox.post.loop.Observer().Retract(o.subject, false)
	}
	o.out.Withdraw()
	o.sending, o.src = false, memory.Memory{}
	if !o.receive.done {
		o.receive.withdraw(err)
	}
	o.advanced()
}

// Describe implements progress.Subject.
func (o *Operation) Describe() diagnose.Wait {
	w := diagnose.Wait{Call: o.call, Comm: o.mailbox.comm.Describe()}
	switch r := &o.receive; {
	case r.done:
	case r.in != nil:
		w.Others = []int{r.in.Peer().Rank()}
	case r.kept != nil:
		w.Others = []int{r.kept.from.Rank()}
	case r.from != nil:
		w.Needs = []int{r.wanted.Rank}
	default:
		w.Kind = diagnose.OnAnyMember
	}
	o.out.Describe(&w)
	return w
}
