package route

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/kernel"
)

// cacheLimit bounds the teams of a table, and the routes of a team.
const cacheLimit = 512

// Table holds one device's routes. It is safe for concurrent use, once its exported fields are set.
type Table struct {
	Policy
	// Comm opened the device, and ID tells that from the rank's others.
	Comm *engine.Comm
	ID   uint64
	// Seats go by world rank.
	Seats map[int]Seat
	// Library is nil unless all ranks have it.
	Library accel.Library

	last  atomic.Pointer[Route]
	mu    sync.Mutex
	teams map[engine.Team]*Team
}

// Key is what calls with one route have in common.
type Key struct {
	Spec engine.Spec // without its algorithm, which may not be comparable
	// HostOnly is why no other path can run the call, if so.
	HostOnly string
}

// Route is all that can be worked out once for calls with one signature.
type Route struct {
	engine.Announcement
	Team *Team
	Path Path
	// Block is the bytes in the vector, or in one rank's block.
	Block           int
	Reducer, Copier fused.Kernel
	// Native is the call, on one element, that NCCL can be trusted with, or nil.
	Native *accel.Call
	// Widened, unless nil, has NCCL reduce 16-bit floats in float32.
	Widened *Widened
	// Early says that a GPU's ranks may be combined before the GPUs are.
	Early bool
	// Prefixes holds the trees of a scan on one GPU: of 1 input, of 2 and so on.
	Prefixes []*fused.Tree

	key Key
}

// Widened is the arithmetic of such a reduction. Op is NCCL's part, and Divisor the narrower's.
type Widened struct {
	Widener, Narrower fused.Kernel
	Op                kernel.Op
	Divisor           int
}

// Route returns that of a call on c.
func (b *Table) Route(c *engine.Comm, key Key) (*Route, error) {
	if r := b.last.Load(); r != nil && r.Team.key == c.Team() && r.key == key {
		return r, nil
	}
	t, err := b.Team(c)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	r := t.routes[key]
	if r == nil {
		if r, err = b.newRoute(t, key); err != nil {
			return nil, err
		}
		if len(t.routes) == cacheLimit {
			clear(t.routes)
		}
		t.routes[key] = r
	}
	b.last.Store(r)
	return r, nil
}

func (b *Table) newRoute(t *Team, key Key) (*Route, error) {
	s := key.Spec
	r := &Route{
		Announcement: engine.Announcement{Spec: s, Opened: b.ID}, Team: t, key: key,
		Block: s.Count * s.Type.Size(), Copier: fused.Copier(s.Type.GoType()),
		Native: &accel.Call{Collective: s.Collective, Root: s.Root, Type: kernel.Uint8, Count: s.Type.Size()},
	}
	if s.Root < 0 || s.Root >= len(t.World) {
		return nil, fmt.Errorf("root %d is out of range for %d ranks", s.Root, len(t.World))
	}
	if s.Collective.Reduces() && s.Op != plan.Custom {
		if _, err := s.Type.Kernel(s.Op); err != nil {
			return nil, err
		}
		b.chooseArithmetic(r)
	}
	src, dst := schedule.Params{Collective: s.Collective, Size: len(t.World), Count: r.Block}.Lengths()
	why := key.HostOnly
	if r.Path = Host; why == "" {
		var err error
		if r.Path, why, err = b.Choose(t, s.Collective, max(src, dst)); err != nil {
			return nil, err
		}
	}
	if r.Path == Shared && scans(s.Collective) {
		for rank := range t.World {
			r.Prefixes = append(r.Prefixes, fused.ScanTree(rank+1))
		}
	}
	b.Comm.Log().Debug("chose a GPU path", slog.String("call", s.Name()), slog.Int("count", s.Count), slog.String("type", s.Type.String()),
		slog.String("path", r.Path.String()), slog.String("because", why), slog.Int("gpus", len(t.GPUs)),
		slog.Bool("nccl_reduces", r.Path == NCCL && s.Collective.Reduces() && (r.Native != nil || r.Widened != nil)))
	return r, nil
}

// chooseArithmetic leaves to NCCL what it computes as Go does, the order of floats aside.
// Its Min and Max drop NaNs, its Avg of integers overflows, and it rounds 16-bit floats at
// every hop.
func (b *Table) chooseArithmetic(r *Route) {
	element, parts := kernel.TypeOf(r.Type.GoType()), 1
	switch {
	case element == kernel.Complex64 && r.Op != kernel.Prod:
		element, parts = kernel.Float32, 2
	case element == kernel.Complex128 && r.Op != kernel.Prod:
		element, parts = kernel.Float64, 2
	}
	integer := element <= kernel.Uint64
	rounds := !integer && (r.Op == kernel.Sum || r.Op == kernel.Prod || r.Op == kernel.Avg)
	r.Reducer, r.Early = fused.For(r.Type.GoType(), r.Op), r.Op != kernel.Avg && (!rounds || !b.Reproducible)
	r.Native.Type, r.Native.Op, r.Native.Count = element, r.Op, parts
	switch trusted := integer && r.Op != kernel.Avg || rounds && !b.Reproducible; {
	case !trusted || b.Library == nil || !b.Library.Reduces(element, r.Op):
		r.Native = nil
	case (element == kernel.Float16 || element == kernel.BFloat16) && !b.NCCLRounding && len(r.Team.World) > 1:
		w := &Widened{Narrower: fused.Narrower(element), Op: r.Op, Divisor: 1}
		if r.Op == kernel.Avg {
			w.Op, w.Divisor = kernel.Sum, len(r.Team.World)
		}
		w.Widener, r.Native, r.Widened = fused.Widener(element, w.Op), nil, w
	}
}
