//go:build linux

package gpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/launch/spawn"
	"github.com/tutti/tutti/internal/nccl"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// The real suite puts all ranks on the first GPU. A different NCCL_HOSTID makes
// NCCL take a rank's for another, and connect them through loopback sockets.

// hostsVariable holds a letter for each rank of a job: its NCCL_HOSTID.
const hostsVariable = "TUTTI_TEST_GPU_HOSTS"

// needGPU skips where there is none, unless TUTTI_TEST_GPU says that there is.
func needGPU(t *testing.T, withNCCL bool) {
	for name, value := range map[string]string{"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_NET_PLUGIN": "none", "NCCL_RAS_ENABLE": "0"} {
		t.Setenv(name, value)
	}
	_, err := cuda.Load()
	if err == nil && withNCCL {
		_, err = nccl.Load()
	}
	if err != nil && os.Getenv("TUTTI_TEST_GPU") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func realRig(t *testing.T, options ...Option) rig {
	return rig{T: t, options: append(options, Ordinal(0)), usual: 1024, large: 17 << 20, pooled: fromPool}
}

// fromPool allocates as cudaMallocAsync does.
func fromPool(r *rig, bytes int) (p accel.Pointer, free func()) {
	var take, give dynlib.Function
	r.ok(dynlib.Load("libcuda.so.1", map[string]*dynlib.Function{"cuMemAllocAsync": &take, "cuMemFreeAsync": &give}))
	call := func(f func() uintptr) {
		r.ok(r.Do(func() error { require.Zero(r.T, int32(f())); return nil }))
		r.ok(r.runner.GPU.Synchronize(r.runner.Stream))
	}
	call(func() uintptr {
		return take.Call(uintptr(unsafe.Pointer(&p)), uintptr(bytes), uintptr(r.runner.Stream))
	})
	return p, func() { call(func() uintptr { return give.Call(uintptr(p), uintptr(r.runner.Stream)) }) }
}

// TestRealKernels is the part that runs under compute-sanitizer. Eleven ranks need
// the kernel's stack.
func TestRealKernels(t *testing.T) {
	needGPU(t, false)
	for _, ranks := range []int{3, 11} {
		ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
			r := realRig(t, Reproducible())
			if ranks > 4 {
				r.large = 1 << 20
			}
			return playAll(ctx, world, r, valueScenarios)
		})
	}
}

// TestRealWidening runs under compute-sanitizer too. To NCCL, its ranks are one.
func TestRealWidening(t *testing.T) {
	needGPU(t, true)
	ranktest.Run(t, 3, func(ctx context.Context, world *runtime.Comm) error {
		return playAll(ctx, world, realRig(t, Force(NCCL)), []scenario{{play: sixteenBits}, {play: exactFits}})
	})
}

func TestRealStreamOrder(t *testing.T) {
	for _, c := range []struct {
		ranks int
		path  Path
	}{{1, NCCL}, {2, NCCL}, {3, Shared}} {
		needGPU(t, c.path == NCCL)
		ranktest.Run(t, c.ranks, func(ctx context.Context, world *runtime.Comm) error {
			return playAll(ctx, world, realRig(t, Force(c.path), StreamOrdered()), scenarios)
		})
	}
}

func TestRealGoroutines(t *testing.T) {
	for ranks := 1; ranks <= 4; ranks++ {
		for _, path := range []Path{Shared, Host, NCCL} {
			if path == NCCL && ranks > 2 { // one process is one rank of NCCL's
				continue
			}
			t.Run(fmt.Sprint(ranks, "-", path), func(t *testing.T) {
				needGPU(t, path == NCCL)
				ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
					return playAll(ctx, world, realRig(t, Force(path)), scenarios)
				})
			})
		}
	}
}

// launch runs one test of this binary as a job of processes.
func launch(t *testing.T, test, hosts string) (status int, output string) {
	needGPU(t, true)
	t.Setenv(hostsVariable, hosts)
	self, err := os.Executable()
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	status, err = spawn.Run(spawn.Config{
		Ranks: len(hosts), Command: []string{self, "-test.v", "-test.run=^" + test + "$"}, Stdout: log, Stderr: log,
	})
	require.NoError(t, err)
	text, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	return status, string(text)
}

// asRank runs main in a process that launch started.
func asRank(t *testing.T, main func(ctx context.Context, world *runtime.Comm, hosts string) error) {
	hosts := os.Getenv(hostsVariable)
	if hosts == "" {
		t.Skip("this is a rank of a test on a real GPU")
	}
	ranktest.Run(t, 1, func(ctx context.Context, world *runtime.Comm) error {
		t.Setenv("NCCL_HOSTID", hosts[world.Rank():][:1])
		return main(ctx, world, hosts)
	})
}

func requirePass(t *testing.T, test, hosts string) {
	status, output := launch(t, test, hosts)
	t.Log(output)
	require.Zero(t, status)
	require.Contains(t, output, "--- PASS: "+test)
}

func TestRealProcesses(t *testing.T) {
	for _, hosts := range []string{"ab", "abc", "abcd", "aba", "aabb"} {
		t.Run(hosts, func(t *testing.T) { requirePass(t, "TestRankPlays", hosts) })
	}
}

func TestRankPlays(t *testing.T) {
	asRank(t, func(ctx context.Context, world *runtime.Comm, hosts string) error {
		opens := [][]Option{{Force(Auto)}, {Force(Host)}, {Force(NCCL)}, {Force(NCCL), Reproducible()}}
		if strings.Count(hosts, "a") > 1 { // only NCCL's path tells these from other jobs
			opens = opens[2:]
		}
		for _, options := range opens {
			if err := playAll(ctx, world, realRig(t, options...), scenarios); err != nil {
				return err
			}
		}
		if len(hosts) > 3 {
			return nil
		}
		// The values do not depend on how a call waits, and NCCL over sockets is slow.
		return errors.Join(playAll(ctx, world, realRig(t, StreamOrdered()), scenarios),
			playAll(ctx, world, realRig(t, Force(NCCL), StreamOrdered()), scenarios[len(valueScenarios):]))
	})
}

func TestRealPeerDiesInsideNCCL(t *testing.T) {
	status, output := launch(t, "TestRankDies", "ab")
	t.Log(output)
	require.Equal(t, 128+int(syscall.SIGKILL), status)
	require.Regexp(t, "aborted: true, error: .*(rank 1|nccl)", output)
}

func TestRankDies(t *testing.T) {
	asRank(t, func(ctx context.Context, world *runtime.Comm, _ string) error {
		return playAll(ctx, world, realRig(t, Force(NCCL)), []scenario{{name: "dies", play: func(r *rig) {
			b := r.ramp(0)
			r.ok(sum(ctx, world, b))
			team, err := r.runner.Routes.Team(r.runner.Comm)
			r.ok(err)
			l := r.runner.Links.Working(team)
			if world.Rank() == 1 {
				r.stallLanes()
				time.AfterFunc(200*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
			}
			err = sum(ctx, world, b)
			fmt.Printf("aborted: %t, error: %v\n", l.Aborted(), err)
		}}})
	})
}
