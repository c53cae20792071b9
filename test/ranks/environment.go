//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// runAgain calls a communicator after its Run, and then runs twice more.
func runAgain([]string) error {
	var stale *runtime.Comm
	if err := run(func(ctx context.Context, c *runtime.Comm) error { stale = c; return sumRanks(ctx, c) }); err != nil {
		return err
	}
	if err := collective.Barrier(context.Background(), stale); !errors.Is(err, runtime.ErrClosed) {
		return fmt.Errorf("a call after Run gave %v", err) //nolint:errorlint // it may be nil
	}
	if err := errors.Join(run(sumRanks), run(sumRanks)); err != nil {
		fmt.Println("refused:", err)
	}
	return nil
}

// spawnChild starts this program as a child, before Run and within it.
func spawnChild([]string) error {
	child := func() error {
		out, err := exec.Command(os.Args[0], "sum").CombinedOutput()
		if err != nil || string(out) != "ok 0 of 1\n" {
			return errors.Join(fmt.Errorf("the child said %q", out), err)
		}
		return nil
	}
	return errors.Join(child(), run(func(ctx context.Context, c *runtime.Comm) error {
		return errors.Join(child(), sumRanks(ctx, c))
	}))
}

// printHosts prints the hosts, and the modes of the shared memory that is open.
func printHosts(ctx context.Context, c *runtime.Comm) error {
	if c.Rank() == 0 {
		fmt.Println("hosts", c.Hosts())
	}
	files, _ := filepath.Glob("/proc/self/fd/*")
	for _, file := range files {
		if name, _ := os.Readlink(file); strings.HasPrefix(name, "/memfd:tutti") {
			var stat unix.Stat_t
			if err := unix.Stat(file, &stat); err != nil {
				return err
			}
			fmt.Printf("memory of %d has mode %o and %d names\n", c.Rank(), stat.Mode&0o777, stat.Nlink)
		}
	}
	return allreduce(ctx, c, 100_000)
}

// hugeVector reduces more elements than an int32 can count.
func hugeVector(ctx context.Context, c *runtime.Comm) error {
	const n, period = 1<<31 + 5, 100_003
	element := func(rank, i int) int8 { return int8(mix(rank, i)) }
	own, want := input(element, c.Rank(), period), reduced(flat(c.Size()), period, element, func(a, b int8) int8 { return a + b })
	x := make([]int8, n)
	for part := range slices.Chunk(x, period) {
		copy(part, own)
	}
	err := collective.Allreduce(ctx, c, x, x, collective.Sum)
	for part := range slices.Chunk(x, period) {
		err = expect("Allreduce", err, part, want[:len(part)])
	}
	return err
}

var nowhere *int

func recoverFromNil(ctx context.Context, c *runtime.Comm) error {
	recovered := func() (cause any) {
		defer func() { cause = recover() }()
		return *nowhere
	}()
	if _, ok := recovered.(goruntime.Error); !ok {
		return fmt.Errorf("recovered %v", recovered)
	}
	return sumRanks(ctx, c)
}

// backgroundGoroutine can end only if a goroutine of rank 0 runs while rank 0
// waits in a collective.
func backgroundGoroutine(ctx context.Context, c *runtime.Comm) error {
	goruntime.GOMAXPROCS(1)
	switch c.Rank() {
	case 0:
		var waiting atomic.Bool
		go func() {
			for turns := 0; turns < 20; time.Sleep(time.Millisecond) {
				if waiting.Load() {
					turns++
				}
			}
			if err := runtime.Send(ctx, c, 1, 0, []byte{1}); err != nil {
				panic(err)
			}
		}()
		waiting.Store(true)
	case 1:
		if _, err := runtime.Recv(ctx, c, 0, 0, []byte{0}); err != nil {
			return err
		}
	}
	return sumRanks(ctx, c)
}

// crowd prints the processor time that a rank spends on a small allreduce. A
// wait that spins through its time slice shows there, however busy the machine.
func crowd(ctx context.Context, c *runtime.Comm) error {
	const calls = 300
	var before, after unix.Timespec
	err := errors.Join(collective.Barrier(ctx, c), unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
	for i := 0; i < calls && err == nil; i++ {
		err = allreduce(ctx, c, 2)
	}
	if err := errors.Join(err, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)); err != nil {
		return err
	}
	fmt.Println("microseconds", (after.Nano()-before.Nano())/(2*calls)/1000)
	return nil
}

// manyTags makes more calls than MPI promises tags, and uses the largest tag.
func manyTags(ctx context.Context, c *runtime.Comm) error {
	for range 1<<15 + 100 {
		if err := allreduce(ctx, c, 1); err != nil {
			return err
		}
	}
	other, got := c.Rank()^1, make([]int64, 3)
	status, err := runtime.SendRecv(ctx, c, other, math.MaxInt, input(integer, c.Rank(), 3), other, runtime.AnyTag, got)
	return errors.Join(expect("SendRecv", err, got, input(integer, other, 3)), expect("its tag", err, []int{status.Tag}, []int{math.MaxInt}))
}

// triangle has rank 0 wait for rank 1, on its own host, which waits for rank 2,
// on another, which waits for rank 0's large message.
func triangle(ctx context.Context, c *runtime.Comm) error {
	const n = 2 << 20
	token := []byte{0}
	switch c.Rank() {
	case 0:
		large := runtime.StartSend(ctx, c, 2, 0, input(integer, 0, n))
		_, err := runtime.Recv(ctx, c, 1, 0, token)
		return errors.Join(err, large.Wait())
	case 1:
		_, err := runtime.Recv(ctx, c, 2, 0, token)
		return errors.Join(err, runtime.Send(ctx, c, 0, 0, token))
	}
	got := make([]int64, n)
	_, err := runtime.Recv(ctx, c, 0, 0, got)
	return errors.Join(expect("Recv", err, got, input(integer, 0, n)), runtime.Send(ctx, c, 1, 0, token))
}

// footprint prints how much shared memory the job holds, per rank, at the start
// and after calls of every kind.
func footprint([]string) error {
	return run(func(ctx context.Context, c *runtime.Comm) error {
		report := func(when string) error {
			if err := collective.Barrier(ctx, c); err != nil {
				return err
			}
			kib, err := proportionalKiB()
			total := []int{kib}
			if err := errors.Join(err, collective.Allreduce(ctx, c, total, total, collective.Sum)); err != nil {
				return err
			}
			if c.Rank() == 0 {
				fmt.Println(when, total[0]/c.Size())
			}
			return nil
		}
		x := make([]float32, c.Size()<<15)
		return errors.Join(report("KiB at the start"),
			collective.Allreduce(ctx, c, x, x, collective.Sum),
			collective.Alltoall(ctx, c, make([]float32, len(x)), x),
			report("KiB after large calls"))
	})
}

// proportionalKiB returns this process's share of the resident shared memory.
func proportionalKiB() (int, error) {
	maps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(`(?s)/memfd:tutti.*?\nPss: +(\d+)`).FindSubmatch(maps)
	if match == nil {
		return 0, errors.New("no shared memory is mapped")
	}
	return strconv.Atoi(string(match[1]))
}

// confined refuses itself access to other processes' memory, as containers do.
func confined([]string) error {
	if err := disable(unix.EPERM, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV); err != nil {
		return err
	}
	return run(func(ctx context.Context, c *runtime.Comm) error { return allreduce(ctx, c, 1<<20) })
}

// unyielding is crowd where a yield never gives the core away.
func unyielding([]string) error {
	if err := disable(unix.ENOSYS, unix.SYS_SCHED_YIELD); err != nil {
		return err
	}
	return run(crowd)
}

// disable makes system calls fail at once, in all threads of this process.
func disable(answer unix.Errno, calls ...uint32) error {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // loads the call's number
	for _, call := range calls {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(answer)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	for _, call := range calls {
		if _, _, errno := unix.Syscall6(uintptr(call), 0, 0, 0, 0, 0, 0); errno != answer {
			return fmt.Errorf("system call %d is still allowed", call)
		}
	}
	return nil
}

// sumAllocated reduces a slice from Alloc, whether or not that could be shared.
func sumAllocated(ctx context.Context, c *runtime.Comm) error {
	x, err := runtime.Alloc[int](c, 1<<17)
	if err != nil {
		return err
	}
	last := len(x) - 1
	x[last] = c.Rank() + 1
	err = collective.Allreduce(ctx, c, x, x, collective.Sum)
	return expect("Allreduce", err, x[last:], []int{c.Size() * (c.Size() + 1) / 2})
}
