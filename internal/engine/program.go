package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// program is all that can be worked out once for calls with one Spec.
type program struct {
	key                    programKey
	sendCounts, recvCounts []int
	signature              signature
	name                   name
	algorithm              string
	// kind is that of its frames, and weight is 1 if they count and 0 if not.
	kind   uint8
	weight uint64

	// automatic says that nobody named the algorithm.
	automatic bool
	flat      *flat // unless nil, it is tried first

	count  int
	kernel kernel.Kernel
	// frame is the most elements in one frame.
	frame int
	// inputs is how many ranks contribute to this rank's result.
	inputs int
	// blocks says that Src or Dst consists of one block for each rank.
	blocks bool
	// streaming says that Dst would only flush the caches.
	streaming bool

	// The call runs whole for each full segment, and last for the final one.
	whole, last *plan
	work        int // bytes of scratch

	sprint        []stride // nil unless the call is short
	sprintLends   bool     // its messages are long enough to be lent instead
	sprintCombine kernel.Combine
	sprintIgnores uint8 // flags of a received frame that make no difference

	// Repeat recognises a call by a nil pointer to its elements, and its lengths.
	witness        any
	dstLen, srcLen int
}

// streams reports whether to write dst past the caches. In place that never pays:
// reading the input has just fetched its lines.
func (p *program) streams(dst, src unsafe.Pointer) bool { return p.streaming && dst != src }

type programKey struct {
	Spec
	stream bool
}

// programCacheLimit bounds the programs kept for a team.
const programCacheLimit = 512

type programCache struct {
	owner  *Comm // whose Close empties the cache
	recent [4]*program
	next   int
	all    map[programKey]*program
	proofs map[claim]schedule.Schedule
}

func (p *program) serves(call *Call, stream bool) bool {
	return p != nil && p.key.Spec == call.Spec && p.key.stream == stream &&
		slices.Equal(p.sendCounts, call.SendCounts) && slices.Equal(p.recvCounts, call.RecvCounts)
}

// program returns a call's program, from the cache if it can.
func (c *Comm) program(call *Call) (p *program, err error) {
	if c.last.serves(call, c.stream) {
		return c.last, nil
	}
	key, cache := programKey{call.Spec, c.stream}, &c.team.programs
	for _, p := range cache.recent {
		if p.serves(call, c.stream) {
			return p, nil
		}
	}
	if call.Algorithm != nil && !reflect.ValueOf(call.Algorithm).Comparable() {
		return c.compile(call)
	}
	if p = cache.all[key]; !p.serves(call, c.stream) {
		if p, err = c.compile(call); err != nil {
			return nil, err
		}
		if cache.all == nil || len(cache.all) == programCacheLimit {
			cache.all = map[programKey]*program{}
		}
		p.key, p.sendCounts, p.recvCounts = key, slices.Clone(call.SendCounts), slices.Clone(call.RecvCounts)
		cache.all[key] = p
	}
	cache.recent[cache.next], cache.next = p, (cache.next+1)%len(cache.recent)
	return p, nil
}

func (c *Comm) compile(call *Call) (*program, error) {
	uncached := programKey{Spec: Spec{Count: -1}} // which matches no call
	p := &program{key: uncached, count: call.Count, inputs: c.Size(), kind: kindData, weight: 1}
	if call.quiet {
		p.kind, p.weight = kindData|dataQuiet, 0
	}
	if call.Root < 0 || call.Root >= c.Size() {
		return nil, fmt.Errorf("root %d is out of range for %d ranks", call.Root, c.Size())
	}
	if err := c.describe(p, call); err != nil {
		return nil, err
	}
	params := schedule.Params{
		Collective: call.Collective, Rank: c.Rank(), Size: c.Size(), Root: call.Root,
		Count: call.Count, ElemSize: p.kernel.ElemSize, SendCounts: call.SendCounts, RecvCounts: call.RecvCounts,
	}
	frameBytes := transport.MaxPayload
	if c.team.hostCount > 1 {
		params.Hosts, frameBytes = c.team.hosts, transport.NetworkPayload
	}
	_, dstLen := params.Lengths()
	p.streaming = c.engine.machine.outgrowsCache(dstLen * params.ElemSize)
	p.frame = max(frameBytes/max(p.kernel.ElemSize, p.kernel.AccSize, 1), 1)
	switch call.Collective {
	case schedule.Scan:
		p.inputs = c.Rank() + 1
	case schedule.ExclusiveScan:
		p.inputs = c.Rank()
	case schedule.ReduceScatter, schedule.Allgather, schedule.Gather, schedule.Scatter, schedule.Alltoall:
		p.blocks = true
	}

	algorithm, segment := c.choose(&call.Spec, p)
	p.algorithm = algorithm.Name()
	planFor := func(count int) (*plan, error) {
		params.Count = count
		steps, err := c.schedule(algorithm, params, call.Op == Custom)
		if err != nil {
			return nil, err
		}
		pl := c.newPlan(steps, params, algorithm)
		p.work = max(p.work, pl.work*p.kernel.AccSize)
		return pl, nil
	}
	var err error
	if p.whole, err = planFor(min(segment, call.Count)); err != nil {
		return nil, err
	}
	if p.last = p.whole; call.Count > segment && call.Count%segment != 0 {
		p.last, err = planFor(call.Count % segment)
	}
	p.sprint, p.flat = c.engine.newSprint(p), c.newFlat(call, p)
	if call.Label == "" {
		c.engine.Log.Debug("chose an algorithm", slog.String("call", p.signature.String()), slog.String("comm", c.name),
			slog.String("algorithm", p.algorithm), slog.Int("segment", p.whole.count), slog.Int("hosts", c.team.hostCount),
			slog.Bool("in-memory if shared", p.flat != nil))
	}
	return p, err
}

// describe gives p its kernel and signature.
func (c *Comm) describe(p *program, call *Call) error {
	if call.Announces != nil {
		return c.describeAnnounced(p, call)
	}
	s := &shape{Call: call.name(), Uneven: call.Collective.Uneven()}
	if call.Type != nil {
		el, err := c.engine.element(call.Type)
		if err != nil {
			return err
		}
		p.kernel = kernel.Kernel{ElemSize: el.size, AccSize: el.size}
		s.Layout = el.id
		if call.Label == "" {
			s.Element = string(el.name.text)
		}
	}
	switch {
	case !call.Collective.Reduces():
	case call.Op == 0:
		return errors.New("the op is the zero Op")
	case call.Op == Custom:
		s.Op = "Func"
	default:
		k, err := kernel.For(call.Type, call.Op)
		if err != nil {
			return err
		}
		if p.kernel = *k; call.Label == "" {
			s.Op = call.Op.String()
		}
	}
	if call.Collective.Rooted() {
		s.Root = "root " + strconv.Itoa(call.Root)
	}
	if call.Algorithm != nil {
		s.Algorithm = "using " + clip(call.Algorithm.Name(), 512)
	}
	p.signature, p.name = signature{s, call.Count}, s.name()
	return nil
}
