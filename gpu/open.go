package gpu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tutti/tutti/gpu/internal/call"
	"github.com/tutti/tutti/gpu/internal/gate"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/gpu/internal/tail"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/runtime"
)

const openCall = "gpu.Open"

var openLabel = &engine.Label{Call: openCall}

// Open opens a GPU on each rank of c, for calls on c and on all that is derived
// from it. It is collective, and if it fails on one rank it fails on all.
func Open(ctx context.Context, c *runtime.Comm, opts ...Option) (*Device, error) {
	if c == nil {
		return nil, engine.NilComm(openCall)
	}
	if ctx == nil {
		return nil, (*engine.Comm)(c).Collective(ctx, &engine.Call{Spec: engine.Spec{Label: openLabel}}) // which refuses it
	}
	d := &Device{runner: call.NewRunner((*engine.Comm)(c))}
	if err := d.open(ctx, opts); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Device) open(ctx context.Context, opts []Option) error {
	r := d.runner
	c := config{apart: r.Apart}
	kind, err := fault.ErrArgument, c.apply(opts)
	if r.Routes.Policy, r.Apart = c.Policy, c.apart; err == nil {
		kind, err = d.connect(c.ordinal)
	}
	type account struct {
		policy route.Policy
		seat   route.Seat
		device uint64
	}
	accounts, err := agree(ctx, d, account{c.Policy, route.Seat{
		Host: r.Comm.Hosts()[r.Comm.Rank()], UUID: r.Info.UUID,
		Card: route.Card{Machine: r.Comm.WorldMachines()[r.Rank], Bus: r.Info.Bus, HostID: sha256.Sum256([]byte(libraryHost()))},
	}, gate.NewDevice()}, kind, err)
	if err != nil {
		return err
	}
	world := r.Comm.WorldRanks()
	r.Links.Device = accounts[0].device
	r.Routes.Seats = map[int]route.Seat{}
	for rank, a := range accounts {
		if a.policy != accounts[0].policy {
			return fault.New(fault.ErrMismatch, openCall, []int{world[0], world[rank]},
				"the options or TUTTI_GPU_PATH differ: rank %d has %v; rank %d has %v", world[0], accounts[0].policy, world[rank], a.policy)
		}
		r.Routes.Seats[world[rank]] = a.seat
	}
	t, err := r.Routes.Team(r.Comm)
	if err == nil && t.Sharing && c.Path != route.Host {
		err = d.meetNeighbours(ctx, t)
	}
	if err == nil && (c.Path == route.NCCL || c.Path == route.Auto && len(t.GPUs) > 1) {
		err = d.loadNCCL(ctx)
	}
	return err
}

// connect opens this rank's GPU. With an error, it returns the error's kind.
func (d *Device) connect(chosen *int) (kind, err error) {
	r := d.runner
	driver, err := loadDriver()
	if err != nil {
		return ErrNoGPU, err
	}
	// Ranks of one machine may be on different hosts, as in containers, and still have the same GPUs.
	devices, machines := driver.Devices(), r.Comm.WorldMachines()
	ordinal := 0
	for _, machine := range machines[:r.Rank] {
		if machine == machines[r.Rank] {
			ordinal = (ordinal + 1) % len(devices)
		}
	}
	if chosen != nil {
		ordinal = *chosen
	}
	if ordinal < 0 || ordinal >= len(devices) {
		return fault.ErrArgument, fmt.Errorf("ordinal %d is out of range for %d GPUs", ordinal, len(devices))
	}
	gpu, err := driver.Open(ordinal)
	if err != nil {
		return fault.ErrPeerFailed, err
	}
	if r.Comm.Goroutines() {
		r.Links.Gate = gate.Process
	}
	r.GPU, r.Info, r.Links.GPU = r.Links.Gate.Guard(gpu), devices[ordinal], gpu
	r.Heap.GPU, r.Kernels.Context, r.Kernels.Driver = r.GPU, r.GPU, driver
	r.Comm.Log().Debug("opened a GPU", slog.Int("ordinal", ordinal), slog.String("name", r.Info.Name), slog.String("driver", driver.Version()))
	if r.Stream, err = r.GPU.NewStream(false); err == nil && r.Routes.Ordered {
		r.Tail, err = tail.New(&r.Station)
	}
	return fault.ErrPeerFailed, err
}

// neighbour is what the ranks that share a GPU need of each other.
type neighbour struct {
	board  int // its offset
	signal tail.Signal
}

func (d *Device) meetNeighbours(ctx context.Context, t *route.Team) error {
	r := d.runner
	memory, offset, err := r.Comm.Publish(lease.Bytes)
	own := neighbour{board: offset}
	if err == nil {
		r.Heap.Desk = lease.NewDesk(lease.At(memory), slices.Index(t.Neighbours(), t.Rank), r.Comm.Watch)
	}
	if err == nil && r.Tail != nil {
		own.signal, err = r.Tail.NewSignal(r.Apart)
	}
	all, err := agree(ctx, d, own, fault.ErrPeerFailed, err)
	if err != nil {
		return err
	}
	for _, rank := range t.Neighbours() {
		if rank != t.Rank && err == nil {
			err = d.meet(t.World[rank], all[rank])
		}
	}
	_, err = agree(ctx, d, false, fault.ErrPeerFailed, err)
	return err
}

func (d *Device) meet(rank int, n neighbour) error {
	r := d.runner
	board, stop, err := r.Comm.MapPublished(rank, n.board, lease.Bytes)
	if err != nil {
		return err
	}
	d.unmap = append(d.unmap, stop)
	if r.Heap.Desk.Meet(rank, lease.At(board)); r.Tail == nil {
		return nil
	}
	return r.Tail.Meet(rank, n.signal)
}

// loadNCCL does without NCCL if any rank has none that is sound, unless the program asked for it.
func (d *Device) loadNCCL(ctx context.Context) error {
	r := d.runner
	library, named, err := loadLibrary()
	if unsound := errors.Is(err, accel.ErrUnsound); err != nil && r.Routes.Path != route.NCCL && (unsound || !named) {
		level := slog.LevelDebug
		if unsound && r.Comm.Rank() == 0 {
			level = slog.LevelWarn
		}
		r.Comm.Log().Log(ctx, level, "distinct GPUs will go through the host", slog.Any("cause", err))
		err = nil
	}
	loaded, err := agree(ctx, d, library != nil, fault.ErrArgument, err)
	if err == nil && !slices.Contains(loaded, false) {
		r.Routes.Library, r.Links.Library = library, library
		r.Comm.Log().Debug("loaded NCCL", slog.String("version", library.Version()))
	}
	return err
}

var openKinds = []error{fault.ErrArgument, fault.ErrPeerFailed, ErrNoGPU}

// agree returns every rank's value, or else the failure of the first rank that
// has one, which is of the given kind.
func agree[T any](ctx context.Context, d *Device, own T, kind, failure error) ([]T, error) {
	type report struct {
		value  T
		failed bool
		kind   int
		text   [400]byte
	}
	mine := report{value: own, failed: failure != nil, kind: slices.Index(openKinds, kind)}
	if failure != nil {
		copy(mine.text[:], failure.Error())
	}
	reports, id, err := engine.Survey(ctx, d.runner.Comm, openLabel, mine)
	if err != nil {
		return nil, err
	}
	d.runner.Routes.ID = id
	values := make([]T, len(reports))
	for rank, r := range reports {
		if values[rank] = r.value; !r.failed {
			continue
		}
		culprit := d.runner.Comm.WorldRanks()[rank]
		if rank != d.runner.Comm.Rank() {
			failure = errors.New(string(bytes.TrimRight(r.text[:], "\x00")))
		}
		if kind = openKinds[r.kind]; errors.Is(kind, ErrNoGPU) {
			kind, failure = fault.ErrPeerFailed, fmt.Errorf("%w: %w", ErrNoGPU, failure)
		}
		return nil, fault.New(kind, openCall, []int{culprit}, "on rank %d", culprit).Because(failure)
	}
	return values, nil
}
