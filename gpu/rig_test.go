//go:build linux

package gpu

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// rig is one rank with an open device, real or fake.
type rig struct {
	*testing.T
	*Device
	ctx   context.Context
	world *runtime.Comm
	// options opened the device.
	options []Option
	// On a real GPU, a kernel has several blocks at the usual length, and each makes
	// several passes at the large one.
	usual, large int
	// pooled returns memory that CUDA cannot share.
	pooled func(r *rig, bytes int) (p accel.Pointer, free func())

	arena *Buffer[byte]
	// probe stands between the device and its NCCL.
	probe *probe
}

func (r *rig) ok(err error) {
	r.Helper()
	require.NoError(r.T, err, "rank %d", r.world.Rank())
}

func upload[T any](r *rig, values []T) *Buffer[T] {
	r.Helper()
	b, err := Upload(r.Device, values)
	r.ok(err)
	return b
}

func download[T any](r *rig, b *Buffer[T]) []T {
	r.Helper()
	values := make([]T, b.Len())
	r.ok(b.Download(values))
	return values
}

// place copies values to memory that the next place reuses, since mapping a new
// allocation in another process takes longer than most checks.
func place[T any](r *rig, values []T) *Buffer[T] {
	if bytes := len(bytesOf(values)); r.arena.Len() < bytes {
		if r.arena != nil {
			r.ok(r.arena.Free())
		}
		var err error
		r.arena, err = Alloc[byte](r.Device, vram.Grown(bytes))
		r.ok(err)
	}
	b := newBuffer[T](r.Device, r.arena.view).Slice(0, len(values))
	r.ok(b.Upload(values))
	return b
}

// cutting says how a rank's dst and src are made.
type cutting int

const (
	whole   cutting = iota // on 16-byte boundaries
	shifted                // by one element
	alike                  // concatenations, cut at the same places on all ranks
	uneven                 // concatenations, cut differently on each
	shreds                 // concatenations of many short parts
)

// trial is a call whose result on the GPU must be the host's.
type trial struct {
	kind    schedule.Collective
	op      kernel.Op
	count   int
	root    int
	inPlace bool
	cutting cutting
	options []collective.Option
}

func dataCall[T any](ctx context.Context, c *runtime.Comm, t trial, dst, src datahandler.Handler[T]) error {
	switch op := collective.Op(typed.Builtin(t.op)); t.kind {
	case schedule.Allreduce:
		return collective.AllreduceData(ctx, c, dst, src, op, t.options...)
	case schedule.Reduce:
		return collective.ReduceData(ctx, c, dst, src, op, t.root, t.options...)
	case schedule.ReduceScatter:
		return collective.ReduceScatterData(ctx, c, dst, src, op, t.options...)
	case schedule.Broadcast:
		return collective.BroadcastData(ctx, c, dst, t.root, t.options...)
	case schedule.Allgather:
		return collective.AllgatherData(ctx, c, dst, src, t.options...)
	case schedule.Gather:
		return collective.GatherData(ctx, c, dst, src, t.root, t.options...)
	case schedule.Scatter:
		return collective.ScatterData(ctx, c, dst, src, t.root, t.options...)
	case schedule.Scan:
		return collective.ScanData(ctx, c, dst, src, op, t.options...)
	case schedule.ExclusiveScan:
		return collective.ExclusiveScanData(ctx, c, dst, src, op, t.options...)
	default:
		return collective.AlltoallData(ctx, c, dst, src, t.options...)
	}
}

// carve returns n elements from within the first 2n+16 of h, with gaps between the parts.
func carve[T any](r *rig, h datahandler.Handler[T], n int, how cutting) datahandler.Handler[T] {
	if how <= shifted {
		return h.Split(int(how), int(how)+n)
	}
	var parts []datahandler.Handler[T]
	length := map[cutting]int{alike: n/3 + 1, uneven: n/(r.world.Rank()+2) + 1, shreds: n/200 + 1}[how]
	for done := 0; done < n; done += length {
		parts = append(parts, h.Split(done+len(parts), min(done+length, n)+len(parts)))
	}
	joined, err := datahandler.NewConcat(parts...)
	r.ok(err)
	return joined
}

// compare runs a trial on the host and on the GPU, and compares all the memory in
// and around its buffers.
func compare[T any](r *rig, c *runtime.Comm, t trial) {
	r.Helper()
	params := schedule.Params{Collective: t.kind, Rank: c.Rank(), Size: c.Size(), Root: t.root, Count: t.count}
	srcLen, dstLen := params.Lengths()
	half := (2*max(srcLen, dstLen) + 31) &^ 15
	run := func(memory datahandler.Handler[T]) {
		dst, src := carve(r, memory.Split(half, 2*half), dstLen, t.cutting), carve(r, memory, srcLen, t.cutting)
		if srcAt, dstAt, ok := params.InPlace(); ok && t.inPlace {
			both := carve(r, memory, max(srcLen, dstLen), t.cutting)
			dst, src = both.Split(dstAt, dstAt+dstLen), both.Split(srcAt, srcAt+srcLen)
		}
		require.NoError(r.T, dataCall(r.ctx, c, t, dst, src), "%v, %+v", reflect.TypeFor[T](), t)
	}
	f := formatOf(reflect.TypeFor[T]())
	f.tame = r.rounds() && t.kind.Reduces() && t.op != kernel.Min && t.op != kernel.Max && t.op < kernel.MinLoc
	want := make([]T, 2*half)
	f.fill(bytesOf(want), r.world.Rank(), uint64(t.count))
	buffer := place(r, want)
	run(datahandler.Slice[T](want))
	run(buffer)
	got := download(r, buffer)
	f.tame = f.tame && (f.width > 2 || r.runner.Routes.NCCLRounding) // exact in float32, and so the host's bits
	if i := f.firstDifference(bytesOf(want), bytesOf(got)); i >= 0 {
		r.Fatalf("rank %d, %v, %+v: element %d of %d is %v, not %v", r.world.Rank(), reflect.TypeFor[T](), t, i, len(got), got[i], want[i])
	}
}

// rounds reports whether NCCL may add floats.
func (r *rig) rounds() bool { return r.runner.Routes.Library != nil && !r.runner.Routes.Reproducible }

// format says which numbers an element consists of.
type format struct {
	number      kernel.Type
	width, size int // of a number, and of an element
	located     bool
	// tame values have sums and products that any order gives exactly.
	tame bool
}

func formatOf(t reflect.Type) format {
	f := format{number: kernel.TypeOf(t), width: int(t.Size()), size: int(t.Size())}
	switch f.number {
	case kernel.Complex64:
		f.number, f.width = kernel.Float32, 4
	case kernel.Complex128:
		f.number, f.width = kernel.Float64, 8
	case kernel.Located:
		value := t.Field(0).Type
		f.number, f.width, f.located = kernel.TypeOf(value), int(value.Size()), true
	case kernel.Other:
		f.number, f.width = kernel.Uint8, 1
	}
	return f
}

// floatFormat converts between a float's bits and its value.
type floatFormat struct {
	encode  func(float64) uint64
	decode  func(uint64) float64
	epsilon float64
}

var floatFormats = [kernel.Located]*floatFormat{
	kernel.Float16: {
		func(x float64) uint64 { return uint64(datahandler.NewFloat16(float32(x)).Bits()) },
		func(b uint64) float64 { return float64(datahandler.Float16FromBits(uint16(b)).Float32()) }, 0x1p-10,
	},
	kernel.BFloat16: {
		func(x float64) uint64 { return uint64(datahandler.NewBFloat16(float32(x)).Bits()) },
		func(b uint64) float64 { return float64(datahandler.BFloat16FromBits(uint16(b)).Float32()) }, 0x1p-7,
	},
	kernel.Float32: {
		func(x float64) uint64 { return uint64(math.Float32bits(float32(x))) },
		func(b uint64) float64 { return float64(math.Float32frombits(uint32(b))) }, 0x1p-23,
	},
	kernel.Float64: {math.Float64bits, math.Float64frombits, 0x1p-52},
}

var specials = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 0, math.Copysign(0, -1), 1}

func (f format) random(rng *rand.Rand) uint64 {
	float, pick, sign := floatFormats[f.number], rng.IntN(8), uint64(1)<<(8*f.width-1)
	switch {
	case f.number == kernel.Bool:
		return uint64(pick & 1)
	case float != nil && f.tame:
		return float.encode([]float64{-2, -1, 1, 2}[pick&3])
	case pick < 2:
		return rng.Uint64()
	case pick == 2: // tiny floats, and integers at the ends of their range
		return rng.Uint64()&sign ^ rng.Uint64N(64)
	case float == nil:
		return rng.Uint64()&sign - uint64(pick-3)
	case pick < 5:
		return float.encode(specials[rng.IntN(len(specials))])
	}
	return float.encode(rng.NormFloat64() * 9)
}

func (f format) fill(memory []byte, rank int, seed uint64) {
	const period = 1021 // elements; a prime, since drawing all of a long vector is slow
	rng, drawn := rand.New(rand.NewPCG(seed, uint64(rank))), min(len(memory), period*f.size)
	var word [8]byte
	for at := 0; at < drawn; at += f.width {
		binary.LittleEndian.PutUint64(word[:], f.random(rng))
		if copy(memory[at:], word[:f.width]); f.located {
			binary.LittleEndian.PutUint64(memory[at+8:], uint64((rng.IntN(5)-2)*100+rank))
			at += f.size - f.width
		}
	}
	for ; drawn < len(memory); drawn *= 2 {
		copy(memory[drawn:], memory[:drawn])
	}
}

// firstDifference ignores NaN payloads, and NCCL's rounding of a tame mean.
func (f format) firstDifference(want, got []byte) int {
	if string(want) == string(got) {
		return -1
	}
	float := floatFormats[f.number]
	for at := 0; at < len(want); at += f.width {
		var a, b [8]byte
		copy(a[:], want[at:at+f.width])
		padding := f.located && at%f.size >= f.width && at%f.size < 8
		if copy(b[:], got[at:at+f.width]); a == b || padding {
			continue
		}
		if float == nil || f.located {
			return at / f.size
		}
		x, y := float.decode(binary.LittleEndian.Uint64(a[:])), float.decode(binary.LittleEndian.Uint64(b[:]))
		if excused := math.IsNaN(x) && math.IsNaN(y) || f.tame && math.Abs(x-y) <= 4*float.epsilon; !excused {
			return at / f.size
		}
	}
	return -1
}

// holdPTX stands for a program's slow kernel. It spins until the host sets a word,
// or for 10 seconds.
const holdPTX = `.version 8.0
.target sm_70
.address_size 64
.visible .entry hold(.param .u64 word) {
	.reg .u64 %word, %end, %now;
	.reg .u32 %value;
	.reg .pred %go;
	ld.param.u64 %word, [word];
	mov.u64 %end, %globaltimer;
	add.u64 %end, %end, 10000000000;
again:
	ld.volatile.global.u32 %value, [%word];
	mov.u64 %now, %globaltimer;
	setp.eq.u32 %go, %value, 0;
	setp.lt.and.u64 %go, %now, %end, %go;
	@%go bra again;
	ret;
}`

// brake holds up streams. Making one may wait for the whole GPU, and so comes
// before any is applied.
type brake struct {
	r      *rig
	kernel accel.Function
	pinned []byte
}

func (r *rig) brake() *brake {
	f, err := r.runner.GPU.Compile(holdPTX, "hold")
	r.ok(err)
	pinned, err := r.runner.GPU.AllocPinned(4)
	r.ok(err)
	clear(pinned)
	return &brake{r, f, pinned}
}

func (b *brake) word() *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&b.pinned[0])) }

func (b *brake) apply(s accel.Stream) {
	b.r.ok(b.r.runner.GPU.Launch(b.kernel, 1, 1, bytesOf([]*atomic.Uint32{b.word()}), s))
}

func (b *brake) release() { b.word().Store(1) }

// discard releases the brake, and frees it once the stream has passed it.
func (b *brake) discard(s accel.Stream) {
	b.release()
	b.r.ok(b.r.runner.GPU.Synchronize(s))
	b.r.ok(b.r.runner.GPU.FreePinned(b.pinned))
}

// ramp returns values that differ by rank and by element, and sumOfRamps their sum.
func ramp(rank, n, salt int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32((rank+1)*(i+1) + salt)
	}
	return values
}

func sumOfRamps(ranks, n, salt int) []int32 { return ramp(ranks*(ranks+1)/2-1, n, ranks*salt) }

// scenario is a test that all ranks run.
type scenario struct {
	name string
	play func(r *rig)
	// numeric marks one that is worth repeating with Reproducible.
	numeric bool
}

// playAll runs the scenarios on one device, opened with the options.
func playAll(ctx context.Context, world *runtime.Comm, r rig, scenarios []scenario) (err error) {
	r.ctx, r.world = ctx, world
	if r.Device, err = Open(ctx, world, r.options...); err != nil {
		return err
	}
	defer r.Close()
	if library := r.runner.Links.Library; library != nil {
		r.probe = &probe{Library: library}
		r.runner.Links.Library = r.probe
	}
	for _, s := range scenarios {
		if s.numeric || !r.runner.Routes.Reproducible {
			began := time.Now()
			if s.play(&r); world.Rank() == 0 {
				r.Logf("%v: %s: %v", r.runner.Routes.Policy, s.name, time.Since(began).Round(time.Millisecond))
			}
		}
	}
	return errors.Join(collective.Barrier(ctx, world), r.Close())
}

// probe counts the calls of NCCL, and can keep a rank from making them.
type probe struct {
	accel.Library
	calls   atomic.Int64
	stalled sync.Mutex
	refuses atomic.Bool
}

func (p *probe) Join(id accel.ID, rank, size int, blocking bool) (accel.Comm, error) {
	c, err := p.Library.Join(id, rank, size, blocking)
	return probed{c, p}, err
}

type probed struct {
	accel.Comm
	*probe
}

func (p probed) pass() {
	p.stalled.Lock()
	defer p.stalled.Unlock()
	p.calls.Add(1)
}

func (p probed) Collective(call accel.Call, s accel.Stream) error {
	if p.pass(); p.refuses.Load() {
		return errors.New("NCCL refuses the call")
	}
	return p.Comm.Collective(call, s)
}

func (p probed) Group(f func() error) error {
	p.pass()
	return p.Comm.Group(f)
}
