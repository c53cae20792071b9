package gpu

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/nccl"
)

type routeKey struct {
	spec engine.Spec // without its algorithm, which may not be comparable
	// hostOnly is why no other path can run the call, if so.
	hostOnly string
}

// route is all that can be worked out once for calls with one signature. It
// depends only on what the ranks share.
type route struct {
	engine.Announcement
	team *team
	key  routeKey
	path Path
	// block is the bytes in the vector, or in one rank's block.
	block           int
	reducer, copier fused.Kernel
	// native is the call, on one element, that NCCL can be trusted with, or nil.
	native *nccl.Call
	// early says that a GPU's ranks may be combined before the GPUs are.
	early bool
}

func (d *Device) routeOf(c *engine.Comm, key routeKey) (*route, error) {
	if r := d.lastRoute.Load(); r != nil && r.team.key == c.Team() && r.key == key {
		return r, nil
	}
	t, err := d.teamOf(c)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r := t.routes[key]
	if r == nil {
		if r, err = d.newRoute(t, key); err != nil {
			return nil, err
		}
		if len(t.routes) == cacheLimit {
			clear(t.routes)
		}
		t.routes[key] = r
	}
	d.lastRoute.Store(r)
	return r, nil
}

func (d *Device) newRoute(t *team, key routeKey) (*route, error) {
	s := key.spec
	r := &route{
		Announcement: engine.Announcement{Spec: s, Opened: d.id}, team: t, key: key,
		block: s.Count * s.Type.Size(), copier: fused.Copier(s.Type.GoType()),
		native: &nccl.Call{Collective: s.Collective, Root: s.Root, Type: kernel.Uint8, Count: s.Type.Size()},
	}
	if s.Root < 0 || s.Root >= len(t.world) {
		return nil, fmt.Errorf("root %d is out of range for %d ranks", s.Root, len(t.world))
	}
	if s.Collective.Reduces() && s.Op != plan.Custom {
		if _, err := s.Type.Kernel(s.Op); err != nil {
			return nil, err
		}
		r.chooseArithmetic(d.reproducible)
	}
	src, dst := schedule.Params{Collective: s.Collective, Size: len(t.world), Count: r.block}.Lengths()
	why := key.hostOnly
	if r.path = Host; why == "" {
		var err error
		if r.path, why, err = d.choosePath(t, max(src, dst)); err != nil {
			return nil, err
		}
	}
	d.comm.Log().Debug("chose a GPU path", slog.String("call", plan.LabelOf(s.Collective).Call), slog.Int("count", s.Count), slog.String("type", s.Type.String()),
		slog.String("path", r.path.String()), slog.String("because", why), slog.Int("gpus", len(t.gpus)),
		slog.Bool("nccl_reduces", r.path == NCCL && s.Collective.Reduces() && r.native != nil))
	return r, nil
}

func (d *Device) choosePath(t *team, payload int) (p Path, why string, err error) {
	switch {
	case d.path == Shared && len(t.gpus) > 1:
		return 0, "", fmt.Errorf("the shared path is forced, but the ranks are on %d GPUs", len(t.gpus))
	case d.path == NCCL && t.clash:
		return 0, "", errors.New("the nccl path is forced, but NCCL refuses ranks of different hosts on one GPU: give each host its own NCCL_HOSTID")
	case !t.whole.Fits():
		return Host, "the kernel cannot combine so many ranks", nil
	case d.path != Auto:
		return d.path, "it is forced", nil
	case len(t.gpus) == 1:
		return Shared, "all ranks are on one GPU", nil
	case d.nccl == nil:
		return Host, "some rank has no NCCL", nil
	case t.clash:
		return Host, "NCCL refuses ranks of different hosts on one GPU", nil
	case t.sharing:
		return NCCL, "some ranks share a GPU, and combine first", nil
	case payload < d.threshold:
		return Host, "the payload is below the threshold", nil
	}
	return NCCL, "the payload reaches the threshold", nil
}

// chooseArithmetic leaves to NCCL what it computes as Go does, rounding aside.
// Its Min and Max drop NaNs, and its Avg of integers overflows.
func (r *route) chooseArithmetic(reproducible bool) {
	element, parts := kernel.TypeOf(r.Type.GoType()), 1
	switch {
	case element == kernel.Complex64 && r.Op != kernel.Prod:
		element, parts = kernel.Float32, 2
	case element == kernel.Complex128 && r.Op != kernel.Prod:
		element, parts = kernel.Float64, 2
	}
	integer := element <= kernel.Uint64
	rounds := !integer && (r.Op == kernel.Sum || r.Op == kernel.Prod || r.Op == kernel.Avg)
	r.reducer, r.early = fused.For(r.Type.GoType(), r.Op), r.Op != kernel.Avg && (!rounds || !reproducible)
	r.native.Type, r.native.Op, r.native.Count = element, r.Op, parts
	if trusted := integer && r.Op != kernel.Avg || rounds && !reproducible; !trusted || !nccl.Has(element, r.Op) {
		r.native = nil
	}
}
