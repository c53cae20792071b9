package gpu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/nccl"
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
	d := newDevice((*engine.Comm)(c))
	if err := d.open(ctx, opts); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// seat says which GPU a rank has.
type seat struct {
	// Ranks with equal seats share a GPU.
	host int
	card card
}

// card is a GPU as NCCL sees it: it refuses two ranks with equal ones.
type card struct {
	uuid   [16]byte
	hostID [sha256.Size]byte
}

func (d *Device) open(ctx context.Context, opts []Option) error {
	d.apart = !d.comm.Goroutines()
	kind, err := fault.ErrArgument, d.apply(opts)
	var info cuda.Info
	if err == nil {
		info, kind, err = d.connect()
	}
	type account struct {
		policy
		card
	}
	accounts, err := agree(ctx, d, account{d.policy, card{info.UUID, sha256.Sum256([]byte(d.hostID))}}, kind, err)
	if err != nil {
		return err
	}
	world, hosts := d.comm.WorldRanks(), d.comm.Hosts()
	for rank, a := range accounts {
		if a.policy != accounts[0].policy {
			return fault.New(fault.ErrMismatch, openCall, []int{world[0], world[rank]},
				"the options or TUTTI_GPU_PATH differ: rank %d has %v; rank %d has %v", world[0], accounts[0].policy, world[rank], a.policy)
		}
		d.seats[world[rank]] = seat{hosts[rank], a.card}
	}
	t, err := d.teamOf(d.comm)
	if err == nil && t.sharing && d.path != Host {
		err = d.meetNeighbours(ctx, t)
	}
	if err == nil && (d.path == NCCL || d.path == Auto && len(t.gpus) > 1) {
		err = d.loadNCCL(ctx)
	}
	return err
}

// connect opens this rank's GPU. With an error, it returns the error's kind.
func (d *Device) connect() (info cuda.Info, kind, err error) {
	driver, err := cuda.Load()
	if err != nil {
		return info, ErrNoGPU, err
	}
	devices, hosts := driver.Devices(), d.comm.WorldHosts()
	ordinal := 0
	for _, host := range hosts[:d.rank] {
		if host == hosts[d.rank] {
			ordinal = (ordinal + 1) % len(devices)
		}
	}
	if d.ordinal != nil {
		ordinal = *d.ordinal
	}
	if ordinal < 0 || ordinal >= len(devices) {
		return info, fault.ErrArgument, fmt.Errorf("ordinal %d is out of range for %d GPUs", ordinal, len(devices))
	}
	if d.cuda, err = driver.Open(ordinal); err != nil {
		return info, fault.ErrPeerFailed, err
	}
	d.kernels.Context, d.imports.cuda, d.info = d.cuda, d.cuda, devices[ordinal]
	d.comm.Log().Debug("opened a GPU", slog.Int("ordinal", ordinal), slog.String("name", d.info.Name), slog.String("cuda", driver.Version()))
	d.stream, err = d.cuda.NewStream(false)
	return d.info, fault.ErrPeerFailed, err
}

// meetNeighbours shows this rank's board to those that share its GPU, and finds theirs.
func (d *Device) meetNeighbours(ctx context.Context, t *team) error {
	memory, offset, err := d.comm.Publish(lease.Bytes)
	offsets, err := agree(ctx, d, offset, fault.ErrPeerFailed, err)
	if err != nil {
		return err
	}
	for number, rank := range t.neighbours() {
		if rank == t.rank {
			d.desk = lease.NewDesk(lease.At(memory), number)
			d.imports.desk = d.desk
			continue
		}
		board, stop, failure := d.comm.Watch(t.world[rank], offsets[rank], lease.Bytes)
		if err = failure; err != nil {
			break
		}
		d.boards[t.world[rank]], d.unwatch = lease.At(board), append(d.unwatch, stop)
	}
	_, err = agree(ctx, d, false, fault.ErrPeerFailed, err)
	return err
}

// loadNCCL does without NCCL if any rank has none, unless the program asked for it.
func (d *Device) loadNCCL(ctx context.Context) error {
	library, err := nccl.Load()
	if err != nil && d.path != NCCL && os.Getenv(nccl.Variable) == "" {
		d.comm.Log().Debug("distinct GPUs will go through the host", slog.Any("cause", err))
		err = nil
	}
	loaded, err := agree(ctx, d, library != nil, fault.ErrArgument, err)
	if err == nil && !slices.Contains(loaded, false) {
		d.nccl = library
		d.comm.Log().Debug("loaded NCCL", slog.String("version", library.Version()))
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
	reports, id, err := engine.Survey(ctx, d.comm, openLabel, mine)
	if err != nil {
		return nil, err
	}
	d.id = id
	values := make([]T, len(reports))
	for rank, r := range reports {
		if values[rank] = r.value; !r.failed {
			continue
		}
		culprit := d.comm.WorldRanks()[rank]
		if rank != d.comm.Rank() {
			failure = errors.New(string(bytes.TrimRight(r.text[:], "\x00")))
		}
		if kind = openKinds[r.kind]; errors.Is(kind, ErrNoGPU) {
			kind, failure = fault.ErrPeerFailed, fmt.Errorf("%w: %w", ErrNoGPU, failure)
		}
		return nil, fault.New(kind, openCall, []int{culprit}, "on rank %d", culprit).Because(failure)
	}
	return values, nil
}
