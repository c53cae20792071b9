//go:build linux

package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
	"github.com/stretchr/testify/require"
)

func TestRealRounding(t *testing.T) { requirePass(t, "TestRankRounds", "abcdefgh") }

// loopbackBytes counts NCCL's traffic, since the ranks' own goes through shared memory.
func (r *rig) loopbackBytes(c *runtime.Comm) int {
	r.ok(collective.Barrier(r.ctx, c))
	text, err := os.ReadFile("/proc/net/dev")
	r.ok(err)
	_, counts, _ := strings.Cut(string(text), " lo:")
	bytes, err := strconv.Atoi(strings.Fields(counts)[0])
	r.ok(cmp.Or(err, collective.Barrier(r.ctx, c)))
	return bytes
}

// sumsExactly sums 16-bit floats that float32 holds every partial sum of, and 16 bits do not.
func sumsExactly[T comparable](r *rig, c *runtime.Comm, n int, of func(float32) T, large float32) (wrong, moved int) {
	want := make([]T, n)
	for i := range want {
		want[i] = of([]float32{large, large, -large, 1, 1, 1, 3, -large}[(c.Rank()+i*(i%5))%8])
	}
	b := place(r, want)
	r.ok(collective.Allreduce(r.ctx, c, want, want, collective.Sum))
	before := r.loopbackBytes(c)
	r.ok(collective.AllreduceData(r.ctx, c, b, b, collective.Sum))
	moved = r.loopbackBytes(c) - before
	for i, got := range download(r, b) {
		if got != want[i] {
			wrong++
		}
	}
	return wrong, moved
}

// TestRankRounds compares 16-bit sums with the host's, and their traffic with that of NCCL's own.
func TestRankRounds(t *testing.T) {
	asRank(t, func(ctx context.Context, world *runtime.Comm, hosts string) error {
		const long = 4 << 20
		moved := map[int]int{}
		play := func(r *rig) {
			once := !r.runner.Routes.NCCLRounding
			for ranks := 3; ranks <= len(hosts); ranks++ {
				c, err := world.Split(ctx, min(ranks-1-world.Rank(), 0), 0)
				if r.ok(err); c != nil && once {
					for _, n := range []int{3, 70_001} {
						halves, _ := sumsExactly(r, c, n, datahandler.NewFloat16, 40000)
						brains, _ := sumsExactly(r, c, n, datahandler.NewBFloat16, 256)
						require.Zero(t, halves+brains, "%d elements on %d ranks", n, ranks)
					}
				}
				if c != nil && (ranks == 3 || ranks == len(hosts)) {
					sumsExactly(r, c, long, datahandler.NewBFloat16, 256) // which connects
					wrong, bytes := sumsExactly(r, c, long, datahandler.NewBFloat16, 256)
					require.Equal(t, once, wrong == 0)
					if once {
						moved[ranks] = bytes
					} else if ratio := float64(moved[ranks]) / float64(bytes); c.Rank() == 0 {
						t.Logf("%d ranks: %d bytes against %d of NCCL's own, %.3fx; that gets %d of %d wrong", ranks, moved[ranks], bytes, ratio, wrong, long)
						require.Less(t, ratio, 1.51) // TCP's own bytes vary
					}
				}
				r.ok(collective.Barrier(ctx, world))
			}
		}
		return errors.Join(playAll(ctx, world, realRig(t, Force(NCCL)), []scenario{{name: "rounds once", play: play}}),
			playAll(ctx, world, realRig(t, Force(NCCL), NCCLRounding()), []scenario{{name: "rounds often", play: play}}))
	})
}

func TestRealCancellation(t *testing.T) { requirePass(t, "TestRankOutwaits", "aa") }

func TestRankOutwaits(t *testing.T) {
	asRank(t, func(ctx context.Context, world *runtime.Comm, _ string) error {
		return playAll(ctx, world, realRig(t), []scenario{{play: func(r *rig) { outwaitsKernel(r, 300*time.Millisecond) }}})
	})
}

func TestRealLeaderDies(t *testing.T) {
	for _, hosts := range []string{"aa", "oo"} {
		status, output := launch(t, "TestRankLosesItsLeader", hosts)
		t.Log(output)
		require.Equal(t, 128+int(syscall.SIGKILL), status)
		require.Regexp(t, "closed after: .*rank 0", output)
	}
}

// TestRankLosesItsLeader kills a leader whose kernel has yet to run. On hosts "oo" the calls are stream-ordered.
func TestRankLosesItsLeader(t *testing.T) {
	asRank(t, func(ctx context.Context, world *runtime.Comm, hosts string) error {
		return playAll(ctx, world, realRig(t, map[string][]Option{"oo": {StreamOrdered()}}[hosts]...), []scenario{{play: func(r *rig) {
			b := r.ramp(0)
			r.ok(cmp.Or(sum(ctx, world, b), r.Wait(ctx), collective.Barrier(ctx, world)))
			if world.Rank() == 0 {
				r.stallLanes()
				r.runner.NoteUse()
				time.AfterFunc(200*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
			}
			err := cmp.Or(sum(ctx, world, b), r.Wait(context.Background()), collective.Barrier(ctx, world))
			_ = r.Close()
			fmt.Println("closed after:", err)
		}}})
	})
}

const pluginSource = `#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static void die(int signal) { _exit(99); }
__attribute__((constructor)) static void take(void) { signal(SIGSEGV, die); fputs("the plugin has taken SIGSEGV\n", stderr); }
`

func TestRealPluginLeavesSignalHandlers(t *testing.T) {
	needGPU(t, true)
	plugin := filepath.Join(t.TempDir(), "libnccl-net-greedy.so")
	compile := exec.Command("cc", "-shared", "-fPIC", "-o", plugin, "-x", "c", "-")
	compile.Stdin = strings.NewReader(pluginSource)
	require.NoError(t, compile.Run())
	t.Setenv("TUTTI_TEST_GPU_PLUGIN", plugin)
	status, output := launch(t, "TestRankFaults", "ab")
	require.Zero(t, status, output)
	require.Contains(t, output, "the plugin has taken SIGSEGV")
}

func TestRankFaults(t *testing.T) {
	asRank(t, func(ctx context.Context, world *runtime.Comm, _ string) error {
		t.Setenv("NCCL_NET_PLUGIN", os.Getenv("TUTTI_TEST_GPU_PLUGIN"))
		t.Setenv("NCCL_COMM_BLOCKING", "0")
		return playAll(ctx, world, realRig(t, Force(NCCL)), []scenario{{play: func(r *rig) {
			r.ok(sum(ctx, world, r.ramp(0)))
			var missing *Device
			require.Panics(t, func() { missing.Name() })
		}}})
	})
}

// BenchmarkQueueing reports the host's time in a stream-ordered allreduce on one rank, beside
// that in ncclAllReduce on a thread whose context is current. The two alternate.
func BenchmarkQueueing(b *testing.B) {
	if _, _, err := loadLibrary(); err != nil {
		b.Skip(err)
	}
	ranktest.Run(b, 1, func(ctx context.Context, world *runtime.Comm) error {
		d, err := Open(ctx, world, Force(NCCL), StreamOrdered())
		require.NoError(b, err)
		defer d.Close()
		r := d.runner
		memory, err := Alloc[float32](d, 128<<20)
		require.NoError(b, err)
		id, err := r.Links.NewID()
		require.NoError(b, err)
		return d.Do(func() error {
			comm, err := r.Links.Library.Join(id, 0, 1, true)
			require.NoError(b, err)
			for _, bytes := range []int{4 << 10, 64 << 10, 1 << 20, 16 << 20, 256 << 20} {
				dst, src := memory.Slice(0, bytes/4), memory.Slice(bytes/4, bytes/2)
				direct := accel.Call{Collective: schedule.Allreduce, Dst: dst.view.At, Src: src.view.At, Count: dst.Len(), Type: kernel.Float32, Op: kernel.Sum}
				var times [2][]time.Duration
				for range 2000 {
					for i, call := range []func() error{
						func() error { return collective.AllreduceData(ctx, world, dst, src, collective.Sum) },
						func() error { return comm.Collective(direct, r.Stream) },
					} {
						began := time.Now()
						err := call()
						times[i] = append(times[i], time.Since(began))
						if err := cmp.Or(err, r.GPU.Synchronize(r.Stream)); err != nil {
							return err
						}
					}
				}
				for i, who := range []string{"ours", "direct"} {
					slices.Sort(times[i])
					b.ReportMetric(float64(times[i][len(times[i])/2]), fmt.Sprintf("ns/%s-%dK", who, bytes>>10))
				}
			}
			return comm.Destroy()
		})
	})
}
