package collection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/agree"
	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/method"
	"github.com/tutti/tutti/internal/rebalance"
	"github.com/tutti/tutti/internal/roaming"
	"github.com/tutti/tutti/runtime"
)

// nameLimit is the longest name of a collection, in bytes.
const nameLimit = 1024

// node is one rank's part of a collection. To the engine it is an object whose methods are the
// element's handlers, and then four of the collection's own.
type node[I comparable, E any] struct {
	self peer // first, so that a node of another type can find it
	settings
	name        string
	comm        *runtime.Comm
	object      *active.Object
	rank, ranks int
	methods     method.Set
	indexer     indexer[I]
	codecs      codecs
	recorder    *rebalance.Recorder // nil unless it writes load files
	// timed says that an element's load is the time in its handlers, on a clock that began at began.
	timed bool
	began time.Time

	// mu guards what follows. It is not held while the program's handlers and hooks run, nor
	// during any wait.
	mu      sync.Mutex
	machine *roaming.Machine[I, resident[E], *active.Epoch]
	reductions[I]
	lanes map[int]*lane
	// receivers are the other collections that its elements have sent to.
	receivers map[uint64]struct{}
	// encoded and head are the parts of the message being sent.
	encoded, head []byte
	cargo         []byte // for the next, if nobody has it
	// crowded are the ranks that the call in progress should wait for.
	crowded []int

	// These belong to the goroutine that runs handlers: the context and the epoch of the message in
	// hand, and memory for what it decodes.
	ctx    context.Context
	epoch  *active.Epoch
	letter roaming.Letter
	index  I
}

// The collection's own methods, by their distance from the element's last.
const (
	commandMethod  = iota // letters that have no handler
	protocolMethod        // a roaming.Message
	tallyMethod           // a bulletin
	bundleMethod
)

func (n *node[I, E]) own(method int) int { return len(n.methods.All) + method }

type codecs struct{ index, element, baggage, protocol, bulletin *codec.Codec }

// resident is an element, and what the collection knows of it.
type resident[E any] struct {
	element *E
	seconds float64
	notes   *notes // nil if there are none
}

// notes travel with an element.
type notes struct {
	Awaited awaited
	// Traffic is what it has sent since the last Balance, by the hash of the receiver's index.
	Traffic map[uint64]traffic
}

type traffic struct{ Bytes, Messages float64 }

func (r *resident[E]) note() *notes {
	if r.notes == nil {
		r.notes = new(notes)
	}
	return r.notes
}

func (r *resident[E]) tidy() {
	if r.notes != nil && r.notes.Awaited.empty() && len(r.notes.Traffic) == 0 {
		r.notes = nil
	}
}

func (n *node[I, E]) core() *engine.Comm { return (*engine.Comm)(n.comm) }

func (n *node[I, E]) refuse(call string, cause error) error { return n.core().BadArgument(call, cause) }

// failure returns an error of this rank's for an epoch, which fills in the call.
func (n *node[I, E]) failure(kind error, format string, args ...any) *fault.Error {
	return fault.New(kind, "", []int{n.core().Team().Members()[n.rank]}, format, args...)
}

// open is collective, and returns a node without elements.
func open[I comparable, E any](ctx context.Context, c *runtime.Comm, call, name string, elements int, opts []Option) (*node[I, E], error) {
	n := &node[I, E]{settings: settings{}.with(opts), name: name, comm: c, rank: c.Rank(), ranks: c.Size(), methods: method.Of(reflect.TypeFor[E]()), began: time.Now()}
	_, weighs := any(new(E)).(weighed)
	n.self = n
	n.timed, n.machine = !weighs, roaming.New(n, n.rank, n.ranks, elements)
	if n.loads != "" {
		n.recorder = rebalance.NewRecorder(n.loads)
	}
	var methods []active.Method
	for _, h := range n.methods.All {
		methods = append(methods, active.Method{Name: h.Name(), Message: h.Describe(), Handler: receiver(n.receive)})
	}
	methods = append(methods,
		active.Method{Name: "index", Message: wire.ElementOf(codec.Describe(reflect.TypeFor[I]())), Handler: receiver(n.receive)},
		active.Method{Name: "element", Message: wire.ElementOf(codec.Describe(reflect.TypeFor[E]())), Handler: receiver(n.take)},
		active.Method{Name: "reduction", Handler: receiver(n.read)},
		active.Method{Name: "bundle", Handler: receiver(n.unbundle)})
	return n, n.core().NewObject(ctx, active.Group{
		Call: call, Name: name, Type: typeName[I, E](), Methods: methods, Carrier: true, Invalid: n.check(),
		Adopt: func(o *active.Object) unsafe.Pointer {
			n.object = o
			return unsafe.Pointer(n)
		},
	})
}

func typeName[I comparable, E any]() string {
	return fmt.Sprintf("map[%.200v]%.200v", reflect.TypeFor[I](), reflect.TypeFor[E]())
}

func (n *node[I, E]) check() (err error) {
	if len(n.name) > nameLimit {
		return fmt.Errorf("the collection's name has %d bytes: the limit is %d", len(n.name), nameLimit)
	}
	if err := n.indexer.add(reflect.TypeFor[I](), 0, reflect.TypeFor[I]().String()); err != nil {
		return err
	}
	c := &n.codecs
	if c.element, err = codec.For(reflect.TypeFor[E]()); err != nil {
		return fmt.Errorf("the elements cannot move: %w", err)
	}
	if c.index, err = codec.For(reflect.TypeFor[I]()); err != nil {
		return err
	}
	// These fail only where the index does.
	c.baggage, _ = codec.For(reflect.TypeFor[baggage]())
	c.protocol, _ = codec.For(reflect.TypeFor[roaming.Message[I]]())
	c.bulletin, _ = codec.For(reflect.TypeFor[bulletin[I]]())
	if _, flat := c.index.Size(unsafe.Pointer(&n.index)); !flat {
		return fmt.Errorf("index type %v has its own MarshalBinary", reflect.TypeFor[I]())
	}
	return nil
}

// populate is collective. It places the first elements, and tells their homes.
func (n *node[I, E]) populate(ctx context.Context, call string, local map[I]*E) (Proxy[I, E], error) {
	var invalid error
	byHome := map[int][]byte{}
	n.mu.Lock()
	for _, i := range slices.SortedFunc(maps.Keys(local), n.indexer.compare) {
		if local[i] == nil {
			invalid = fmt.Errorf("element %v is nil", i)
		}
		n.machine.Place(i, resident[E]{element: local[i]})
		home := n.Home(i)
		byHome[home] = n.appendIndex(byHome[home], &i)
	}
	n.mu.Unlock()
	registered, err := collective.Exchange(ctx, n.comm, byHome)
	if err != nil {
		return Proxy[I, E]{}, err
	}
	total := []int{len(local)}
	invalid = errors.Join(invalid, n.register(registered))
	if err := collective.Allreduce(ctx, n.comm, total, total, collective.Sum); err != nil {
		return Proxy[I, E]{}, err
	}
	n.mu.Lock()
	n.elements = total[0]
	n.mu.Unlock()
	if err := agree.OnError(ctx, n.comm, call, invalid); err != nil {
		n.object.Abandon()
		return Proxy[I, E]{}, err
	}
	return n.proxy(), nil
}

func (n *node[I, E]) register(registered map[int][]byte) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var i I
	for _, rank := range slices.Sorted(maps.Keys(registered)) {
		for indices := registered[rank]; len(indices) > 0; {
			if indices, err = n.codecs.index.DecodeFirst(indices, unsafe.Pointer(&i), nil); err != nil {
				return err
			}
			if other, duplicate := n.machine.Register(i, rank); duplicate {
				members := n.core().Team().Members()
				return fmt.Errorf("%s both give element %v of collection %q", fault.Ranks([]int{members[other], members[rank]}), i, n.name)
			}
		}
	}
	return nil
}

// settle is collective. It runs handlers until nothing of the collection's is under way, under
// any epoch.
func (n *node[I, E]) settle(ctx context.Context, call string) error {
	if _, err := n.object.Admit(ctx, call); err != nil && ctx != nil && ctx.Err() == nil {
		return err
	}
	for underWay, first := []uint64{1}, true; underWay[0] != 0; first = false {
		if err := n.comm.Epoch(ctx, func(context.Context) error { return nil }); err != nil {
			return err
		}
		// Agreeing runs no handlers, so it follows an epoch: a rank may need ours to get here.
		if first {
			if err := agree.OnCall(ctx, n.comm, call, fmt.Sprintf("%q, number %x", n.name, n.object.ID())); err != nil {
				return err
			}
		}
		n.mu.Lock()
		sent, taken := n.machine.Traffic()
		underWay[0] = sent - taken + n.bulletins + uint64(len(n.reports)+len(n.running))<<32
		n.mu.Unlock()
		if err := collective.Allreduce(ctx, n.comm, underWay, underWay, collective.Sum); err != nil {
			return err
		}
	}
	return nil
}

// receiver is one of a node's methods, as the engine calls it.
type receiver func(ctx context.Context, payload []byte) error

func (r receiver) Handle(ctx context.Context, payload []byte) error { return r(ctx, payload) }
func (receiver) HandleBatch(context.Context, int, []byte) error     { return errors.ErrUnsupported }
func (receiver) Answer(context.Context, []byte) (*pool.Long, error) {
	return nil, errors.ErrUnsupported
}
func (receiver) Prepare() {}

// task is work that the engine runs like a handler.
type task func(ctx context.Context)

func (t task) Run(ctx context.Context) error {
	t(ctx)
	return nil
}

// enter takes the lock for the goroutine that runs handlers.
func (n *node[I, E]) enter(ctx context.Context) *active.Epoch {
	n.mu.Lock()
	n.ctx, n.epoch = ctx, n.object.EpochOf(ctx)
	return n.epoch
}

func (n *node[I, E]) asHandler(f func()) task {
	return func(ctx context.Context) {
		n.enter(ctx)
		defer n.mu.Unlock()
		f()
	}
}
