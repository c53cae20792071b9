// Package gpu has buffers in the memory of NVIDIA GPUs, which the Data calls of
// packages collective, objgroup and runtime take as they take any other handler.
// The CUDA driver and NCCL are loaded at run time.
//
// A call follows the work that was queued on its buffers' streams when it was
// made, and does its own on other streams, beside the program's later kernels.
// When it returns, or its handler runs, the result is complete for every stream.
// With [StreamOrdered], a collective only queues its work instead.
package gpu

//go:generate go run go.uber.org/mock/mockgen@v0.6.0 -destination mock_accel_test.go -package gpu -write_package_comment=false github.com/tutti/tutti/internal/accel Driver,Context,Library,Comm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tutti/tutti/gpu/internal/route"
)

type (
	// Pointer is an address on the GPU: a CUdeviceptr, or what cudaMalloc returns.
	Pointer uintptr
	// Stream is a CUstream or cudaStream_t. Zero is the default stream.
	Stream uintptr
	// Event is a CUevent or cudaEvent_t.
	Event uintptr
)

// ErrNoGPU is wrapped by the error of [Open], on all ranks, if any rank has no
// CUDA driver or no GPU.
var ErrNoGPU = errors.New("no GPU can be used")

// Path is a way to run a collective.
type Path uint8

const (
	// Auto chooses by where the ranks are and by the payload's size.
	Auto = Path(route.Auto)
	// Host copies to pinned memory, and runs the schedules of host calls there.
	Host = Path(route.Host)
	// Shared has one rank run one kernel over the buffers of all, which must be
	// on one GPU.
	Shared = Path(route.Shared)
	// NCCL has one rank of each GPU call NCCL, on behalf of all that share it.
	NCCL = Path(route.NCCL)
)

// String returns the path's name in logs and in TUTTI_GPU_PATH.
func (p Path) String() string { return route.Path(p).String() }

// Option adjusts [Open]. All ranks must give the same, [Ordinal] aside.
type Option func(*config)

// Ordinal opens the GPU with that number among those that the process sees. The
// default is the rank's position on its machine, modulo their number.
func Ordinal(n int) Option { return func(c *config) { c.ordinal = &n } }

// Threshold sets the payload, in bytes, from which ranks on distinct GPUs use
// NCCL instead of the host. The payload is the larger of dst and src, or the message.
func Threshold(bytes int) Option { return func(c *config) { c.threshold = &bytes } }

// Force sends every call down one path, as TUTTI_GPU_PATH does, except those that
// only the host can run: with a named algorithm, a Func op or a host buffer, and
// scans that NCCL would have to run.
func Force(p Path) Option { return func(c *config) { c.Path = route.Path(p) } }

// Reproducible gives every reduction the bits that it has in host memory, NaN
// payloads aside. NCCL then only moves floats.
func Reproducible() Option { return func(c *config) { c.Reproducible = true } }

// NCCLRounding lets NCCL reduce 16-bit floats as they are. That moves two thirds of the bytes,
// but rounds every partial result, which may also overflow.
func NCCLRounding() Option { return func(c *config) { c.NCCLRounding = true } }

// StreamOrdered has a collective return once the ranks agree and its work is queued on its
// buffers' streams. What the program then queues there sees the result, as do a buffer's own
// methods. A later failure comes from the next call, or from [Device.Wait]. Calls on the [Host]
// path still wait for the GPU, so the threshold is zero unless it is given.
func StreamOrdered() Option { return func(c *config) { c.Ordered = true } }

// defaultThreshold is explained in docs/gpu.md.
const defaultThreshold = 32 << 10

type config struct {
	route.Policy
	ordinal, threshold *int
	// apart says that the ranks are processes, whose pointers mean nothing to others.
	apart bool
}

func (c *config) apply(opts []Option) error {
	if name := strings.TrimSpace(os.Getenv("TUTTI_GPU_PATH")); name != "" {
		i := slices.Index(route.PathNames, strings.ToLower(name))
		if i < 0 {
			return fmt.Errorf("TUTTI_GPU_PATH is %q; the valid values are %s", name, strings.Join(route.PathNames, ", "))
		}
		c.Path = route.Path(i)
	}
	for _, opt := range opts {
		opt(c)
	}
	if c.threshold != nil {
		c.Threshold = *c.threshold
	} else if !c.Ordered {
		c.Threshold = defaultThreshold
	}
	return c.Check()
}
