package active

import (
	"context"
	"encoding/binary"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// A call is a message that begins with its identifier. The reply does not pass through the
// inbox, so it needs no goroutine that runs handlers.

const (
	callName   = "objgroup.Call"
	callIDSize = 8
)

// calls are those of the rank's goroutines that await a reply. The oldest waits in the loop,
// and the others on their channels until it has left.
type calls struct {
	byID   map[uint64]*call
	line   fifo.List[call]
	latest uint64
	spare  pool.Records[call]
}

type call struct {
	object *Object
	epoch  *Epoch
	rank   int
	entry  progress.Entry
	link   fifo.Link[call]
	wake   chan struct{} // nil unless it has had to queue

	replied bool
	reply   []byte // from the rank's buffers, unless it lies in long
	long    *link.Incoming
	err     *fault.Error
}

func (c *call) Ready() bool { return c.replied || c.err != nil || c.epoch.failure != nil }
func (c *call) Poll() bool  { return c.Ready() }

func (c *call) Abandon(err *fault.Error) {
	c.err = err
	c.rouse()
}

func (c *call) Describe() diagnose.Wait {
	return diagnose.Wait{Call: callName, Comm: c.object.channel.Comm().Describe(), Others: []int{c.rank}}
}

func (c *call) rouse() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Call sends a message as Send does. It returns the method's error, or else that of decode, which
// it calls with the reply and without the lock.
func (o *Object) Call(ctx context.Context, rank, method, size int, fill func([]byte), decode func([]byte) error) error {
	s, id := o.scheduler, uint64(0)
	request := func(frame []byte) {
		binary.LittleEndian.PutUint64(frame, id)
		fill(frame[callIDSize:])
	}
	long := longCopy(callIDSize+size, request)
	s.loop.Lock()
	defer s.loop.Unlock()
	if ob := s.loop.Observer(); ob != nil {
		defer ob.EndWhole(ob.BeginWhole(callName, o.name))
	}
	c, id, err := o.beginCall(ctx, rank)
	if err != nil {
		return err
	}
	defer s.endCall(c, id)
	if long != nil {
		binary.LittleEndian.PutUint64(long.Bytes, id)
	}
	err = o.send(ctx, callName, []int{rank}, method|asks, callIDSize+size, request, long)
	if long.Release(); err != nil {
		return err
	}
	s.await(ctx, c)
	return c.outcome(decode)
}

func (c *call) outcome(decode func([]byte) error) (err error) {
	switch {
	case c.err != nil:
		return c.err
	case !c.replied:
		return c.epoch.failure.In(callName)
	}
	c.object.scheduler.loop.Unlocked(func() { err = decode(c.reply) })
	return err
}

func (s *Scheduler) endCall(c *call, id uint64) {
	delete(s.calls.byID, id)
	if c.long != nil {
		c.long.Discard()
	} else {
		s.network.Buffers().Put(c.reply)
	}
	s.calls.spare.Put(c)
}

func (o *Object) beginCall(ctx context.Context, rank int) (c *call, id uint64, err *fault.Error) {
	s := o.scheduler
	ep, err := o.enter(ctx, callName)
	if err != nil {
		return nil, 0, err
	}
	if err := s.loop.MayWait(ctx, callName); err != nil {
		return nil, 0, err
	}
	if rank < 0 || rank >= o.team.Size() {
		return nil, 0, o.outOfRange(callName, rank)
	}
	if s.calls.byID == nil {
		s.calls.byID, s.calls.latest = map[uint64]*call{}, s.comms.Run()<<48
	}
	s.calls.latest++
	c = s.calls.spare.Get()
	c.object, c.epoch, c.rank = o, ep, o.team.Members()[rank]
	s.calls.byID[s.calls.latest] = c
	return c, s.calls.latest, nil
}

func (s *Scheduler) await(ctx context.Context, c *call) {
	line := &s.calls.line
	line.Push(c, &c.link)
	s.loop.List(ctx, &c.entry, c, progress.Always)
	defer func() {
		s.loop.Unlist(&c.entry)
		led := line.Oldest() == c
		if line.Remove(&c.link); led && line.Oldest() != nil {
			line.Oldest().rouse()
		}
	}()
	for line.Oldest() != c && !c.Ready() && ctx.Err() == nil {
		c.wake = make(chan struct{}, 1)
		s.loop.Join(func() {
			s.loop.Unlocked(func() {
				select {
				case <-c.wake:
				case <-ctx.Done():
				}
			})
		})
	}
	if line.Oldest() == c {
		s.attend(ctx, c.object.channel.Comm(), callName, c, goal{epoch: c.epoch, flushes: true, waiter: &c.entry})
	} else if !c.Ready() {
		c.err = s.loop.Interruption(ctx, c.Describe())
	}
}

// abandonCalls wakes the goroutines whose messages a failed epoch may have dropped.
func (ep *Epoch) abandonCalls() {
	for c := ep.scheduler.calls.line.Oldest(); c != nil; c = c.link.Newer() {
		if c.epoch == ep {
			c.rouse()
		}
	}
}

// reply sends the outcome of a call, without waiting: its caller takes it at once.
func (s *Scheduler) reply(to *link.Peer, o *Object, method int, d *delivery) {
	h := transport.Header{Kind: wire.Active | wire.Reply, Shape: binary.LittleEndian.Uint64(d.payload)}
	if d.refusal != nil {
		err := fault.New(fault.ErrPeerFailed, callName, []int{s.rank}, "method %s of group %q failed on rank %d", o.methods[method].Name, o.name, s.rank)
		h.Call, d.reply = 1, pool.Foreign(wire.Encode(wire.Notice{Failure: s.network.Errors().Export(err.Because(d.refusal))}))
	}
	reply := d.reply.Bytes
	s.network.Count(1, len(reply))
	if len(reply) > transport.MaxPayload {
		to.PostLong(h, d.reply)
	} else {
		to.Post(h, len(reply), func(frame []byte) { copy(frame, reply) })
	}
	d.reply.Release()
	d.reply, d.refusal = nil, nil
}

// onReply drops the reply to a call that has been given up. It ends long, which is nil unless
// the payload lies in it.
func (s *Scheduler) onReply(from *link.Peer, h *transport.Header, payload []byte, long *link.Incoming) {
	switch c := s.calls.byID[h.Shape]; {
	case c == nil || c.rank != from.Rank() || c.err != nil || c.replied:
	case h.Call == 0:
		if c.replied, c.reply, c.long = true, payload, long; long == nil {
			c.reply = s.network.Buffers().Get(len(payload))
			copy(c.reply, payload)
		}
		c.rouse()
		return
	default:
		if n, err := wire.Decode[wire.Notice](payload, s.ranks); err == nil {
			c.Abandon(s.network.Errors().Import(n.Failure))
		} else {
			from.Malformed(err.Error())
		}
	}
	if long != nil {
		long.Discard()
	}
}

func (s *Scheduler) onLongReply(in *link.Incoming) {
	switch {
	case s.calls.byID[in.Header().Shape] == nil:
		in.Discard()
	case in.Size() > s.loop.Machine().HostMemory:
		in.Peer().Malformed(tooLarge)
	default:
		in.OnWhole(func() { s.onReply(in.Peer(), in.Header(), in.Bytes(), in) })
		in.Buffer()
	}
}
