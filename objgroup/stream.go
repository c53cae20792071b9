package objgroup

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/runtime"
)

const streamCall = "Stream.Send"

// A stream's batches take streamBudget bytes in all, as far as these sizes of one allow.
const (
	streamBudget  = 8 << 20
	largestBatch  = 32 << 10
	smallestBatch = 240
)

// Stream batches small messages to one handler. Nothing needs flushing: the end of
// an epoch, [runtime.Comm.Until] and [runtime.Comm.Poll] send what is left.
//
// A stream is safe from several goroutines. Its messages to one rank are handled in
// the order sent, but in no particular order with those sent in other ways.
type Stream[M any] struct {
	object *active.Object
	method int
	codec  *codec.Codec
	// invalid, unless nil, is what is wrong with the arguments of NewStream.
	invalid error
	refuse  func(call string, cause error) error
	// raw says that a message is its bytes, and text that it is a string. limit is the size at which a batch leaves.
	raw, text bool
	limit     int

	mu sync.Mutex
	// The batches belong to epoch, which is that of ctx. Both are nil once they are flushed.
	ctx   context.Context
	epoch *active.Epoch
	lanes []lane // by rank
	open  []int  // the ranks whose lanes are
	// message is the one being encoded, so that Send's argument need not be on the heap.
	message M
}

// lane is the batch for one rank. While it is closed, data is empty and room is zero.
type lane struct {
	data  []byte
	count int
	// room is the length below which data needs neither to grow nor to leave.
	room int
}

// NewStream returns a stream of messages for h. It is local, and what is wrong with
// its arguments is the error of every Send. A rank handles batches faster if it has
// made a stream for h itself.
func NewStream[O, M any](p Proxy[O], h func(*O, context.Context, M) error) *Stream[M] {
	s := new(Stream[M])
	method, err := identify(p, streamCall, h)
	if s.invalid = err; err != nil {
		return s
	}
	g := method.group
	if s.codec, err = method.Codec(); err != nil {
		s.invalid = g.refuse(streamCall, err)
		return s
	}
	_, s.raw = s.codec.Raw()
	s.text = s.codec.IsString()
	s.object, s.method, s.refuse, s.lanes = g.object, method.Index, g.refuse, make([]lane, g.comm.Size())
	s.limit = min(max(streamBudget/len(s.lanes), smallestBatch), largestBatch)
	method.unbatch.CompareAndSwap(nil, new(unbatcherOf(g, s.codec, h)))
	return s
}

// Send has the object on a rank handle msg, under the epoch of ctx. Outside a handler,
// it runs the rank's handlers whenever a batch leaves and while it waits for room, so
// memory stays bounded. It may notice only then that ctx has ended.
func (s *Stream[M]) Send(ctx context.Context, rank int, msg M) error {
	s.mu.Lock()
	if same(ctx, s.ctx) && uint(rank) < uint(len(s.lanes)) {
		l := &s.lanes[rank]
		n, size := len(l.data), int(unsafe.Sizeof(msg))
		if s.raw && n+size < l.room {
			*(*M)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(l.data)), n)) = msg // M has no pointers
			l.data, l.count = l.data[:n+size], l.count+1
			s.mu.Unlock()
			return nil
		}
		if s.text {
			text := *(*string)(unsafe.Pointer(&msg))
			if size = codec.StringHeader + len(text); n+size < l.room {
				l.data, l.count = l.data[:n+size], l.count+1
				codec.PutString(l.data[n:], text)
				s.mu.Unlock()
				return nil
			}
		}
	}
	s.message = msg
	posted, err := s.add(ctx, rank)
	for i := 0; i < len(posted) && err == nil; i++ {
		err = s.object.Pace(ctx, streamCall, posted[i], s.limit)
	}
	return err
}

// same compares two contexts by their words, since == may panic and is slower than all the
// rest of Send. Those that it takes for different only cost a look at their epochs.
func same(a, b context.Context) bool {
	return *(*[2]uintptr)(unsafe.Pointer(&a)) == *(*[2]uintptr)(unsafe.Pointer(&b))
}

// add puts s.message into a batch, and releases the lock. It returns the ranks to which
// batches have left.
func (s *Stream[M]) add(ctx context.Context, rank int) (posted []int, err error) {
	defer s.mu.Unlock()
	if s.epoch == nil || !same(ctx, s.ctx) {
		if posted, err = s.follow(ctx); err != nil {
			return nil, err
		}
	}
	if uint(rank) >= uint(len(s.lanes)) {
		if rank == runtime.NoRank {
			return posted, nil
		}
		return nil, s.object.CheckRank(streamCall, rank)
	}
	l := &s.lanes[rank]
	if len(l.data) == 0 {
		l.data, s.open = append(l.data, make([]byte, active.BatchHeader)...), append(s.open, rank)
	}
	data, err := s.codec.Append(l.data, unsafe.Pointer(&s.message))
	if s.message = *new(M); err != nil {
		return nil, s.refuse(streamCall, err)
	}
	l.data, l.count = data, l.count+1
	if l.room = min(cap(data), s.limit); len(data) < s.limit {
		return posted, nil
	}
	s.post(rank)
	if l.data = data[:active.BatchHeader]; cap(data) > 4*s.limit { // it has held a long message
		l.data, l.room = make([]byte, active.BatchHeader), 0
	}
	return append(posted, rank), nil
}

// follow makes the epoch of ctx the stream's, and sends what another has left.
func (s *Stream[M]) follow(ctx context.Context) (posted []int, err error) {
	if s.invalid != nil {
		return nil, s.invalid
	}
	epoch, err := s.object.Gather(ctx, streamCall, (*flusher[M])(s))
	if err != nil {
		return nil, err
	}
	if epoch != s.epoch {
		posted = slices.Clone(s.open)
		s.flush()
	}
	s.ctx, s.epoch = ctx, epoch
	return posted, nil
}

func (s *Stream[M]) post(rank int) {
	if l := &s.lanes[rank]; l.count > 0 {
		s.object.PostBatch(s.epoch, streamCall, rank, s.method, l.count, l.data)
		l.count = 0
	}
}

func (s *Stream[M]) flush() {
	for _, rank := range s.open {
		s.post(rank)
		s.lanes[rank].data, s.lanes[rank].room = s.lanes[rank].data[:0], 0
	}
	s.ctx, s.epoch, s.open = nil, nil, s.open[:0]
}

// flusher is a stream as the engine calls it.
type flusher[M any] Stream[M]

func (f *flusher[M]) Run(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	(*Stream[M])(f).flush()
	return nil
}
