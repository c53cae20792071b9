// Package gpu has buffers in the memory of NVIDIA GPUs, which the Data calls of
// packages collective, objgroup and runtime take as they take any other handler.
// The CUDA driver and NCCL are loaded at run time.
//
// A call follows the work that was queued on its buffers' streams when it was
// made, and does its own on other streams, beside the program's later kernels.
// When it returns, or its handler runs, the result is complete for every stream.
package gpu

//go:generate go run go.uber.org/mock/mockgen@v0.6.0 -destination mock_cuda_test.go -package gpu -write_package_comment=false github.com/tutti/tutti/internal/cuda Driver,Context
//go:generate go run go.uber.org/mock/mockgen@v0.6.0 -destination mock_nccl_test.go -package gpu -write_package_comment=false github.com/tutti/tutti/internal/nccl Library,Comm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/nccl"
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
	Auto Path = iota
	// Host copies to pinned memory, and runs the schedules of host calls there.
	Host
	// Shared has one rank run one kernel over the buffers of all, which must be
	// on one GPU.
	Shared
	// NCCL has one rank of each GPU call NCCL, on behalf of all that share it.
	NCCL
)

var pathNames = []string{Auto: "auto", Host: "host", Shared: "shared", NCCL: "nccl"}

// String returns the path's name in logs and in TUTTI_GPU_PATH.
func (p Path) String() string {
	if int(p) < len(pathNames) {
		return pathNames[p]
	}
	return fmt.Sprintf("Path(%d)", uint8(p))
}

// Option adjusts [Open]. All ranks must give the same, [Ordinal] aside.
type Option func(*config)

// Ordinal opens the GPU with that number among those that the process sees. The
// default is the rank's position on its host, modulo their number.
func Ordinal(n int) Option { return func(c *config) { c.ordinal = &n } }

// Threshold sets the payload, in bytes, from which ranks on distinct GPUs use
// NCCL instead of the host. The payload is the larger of dst and src.
func Threshold(bytes int) Option { return func(c *config) { c.threshold = bytes } }

// Force sends every call down one path, as TUTTI_GPU_PATH does, except those that
// only the host can run: with a named algorithm, a Func op or a host buffer.
func Force(p Path) Option { return func(c *config) { c.path = p } }

// Reproducible gives every reduction the bits that it has in host memory, NaN
// payloads aside. NCCL then only moves floats.
func Reproducible() Option { return func(c *config) { c.reproducible = true } }

// defaultThreshold is explained in docs/gpu.md.
const defaultThreshold = 32 << 10

// policy is what the ranks must agree on.
type policy struct {
	threshold    int
	path         Path
	reproducible bool
}

func (p policy) String() string {
	return fmt.Sprintf("path %v, threshold %d, reproducible %t", p.path, p.threshold, p.reproducible)
}

type config struct {
	policy
	ordinal *int
	// hostID is what NCCL takes for the host's name, if the program has set that.
	hostID string
	// apart says that the ranks are processes, whose pointers mean nothing to others.
	apart bool
}

func (c *config) apply(opts []Option) error {
	c.threshold, c.hostID = defaultThreshold, os.Getenv("NCCL_HOSTID")
	if name := strings.TrimSpace(os.Getenv("TUTTI_GPU_PATH")); name != "" {
		i := slices.Index(pathNames, strings.ToLower(name))
		if i < 0 {
			return fmt.Errorf("TUTTI_GPU_PATH is %q; the valid values are %s", name, strings.Join(pathNames, ", "))
		}
		c.path = Path(i)
	}
	for _, opt := range opts {
		opt(c)
	}
	switch {
	case c.path > NCCL:
		return fmt.Errorf("%v is no path; the valid ones are %s", c.path, strings.Join(pathNames, ", "))
	case c.threshold < 0:
		return fmt.Errorf("the threshold of %d bytes is negative", c.threshold)
	}
	return nil
}

// Describe returns a line each on the driver, the GPUs and NCCL, or on why they
// cannot be used.
func Describe() []string {
	driver, err := cuda.Load()
	if err != nil {
		return []string{err.Error()}
	}
	lines := []string{"driver for CUDA " + driver.Version()}
	for i, info := range driver.Devices() {
		lines = append(lines, fmt.Sprintf("GPU %d: %s, %d GiB", i, info.Name, info.Memory>>30))
	}
	library, err := nccl.Load()
	if err != nil {
		return append(lines, "distinct GPUs will go through the host: "+err.Error())
	}
	return append(lines, "NCCL "+library.Version())
}
