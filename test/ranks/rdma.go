//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/runtime"
)

// overRDMA plays the named cases under scripts/rdma.sh, in a program that has
// initialised MPI itself, so that MPI's registrations outlive each Run.
func overRDMA(names []string) error {
	goruntime.LockOSThread()
	lib, err := mpi.Load(openMPI) // globally, as if linked
	if err != nil {
		return err
	}
	var initialize, finalize dynlib.Function
	if err := dynlib.Load(openMPI, map[string]*dynlib.Function{"MPI_Init": &initialize, "MPI_Finalize": &finalize}); err != nil {
		return err
	}
	initialize.Call(0, 0) // MPI aborts on an error
	if !lib.Exposer().Expose(make([]byte, 1)) {
		return errors.New("callers' slices would be staged, so the cases would not test their registration")
	}
	cases := map[string]struct {
		runs int
		body func(*churn, context.Context, *runtime.Comm) error
	}{
		"runs":   {6, (*churn).once},
		"bursts": {2, (*churn).bursts},
		"slices": {1, (*churn).newSlices},
	}
	var ch churn
	for _, name := range names {
		play, ok := cases[name]
		if !ok {
			return fmt.Errorf("unknown case %q", name)
		}
		began := time.Now()
		before, err := packetsSent()
		ch.received = 0
		for i := 0; i < play.runs && err == nil; i++ {
			err = run(func(ctx context.Context, c *runtime.Comm) error {
				err := play.body(&ch, ctx, c)
				if err == nil && name == "slices" && stats(c).Chunks == 0 {
					return errors.New("no slice was sent or received directly")
				}
				return err
			})
			debug.FreeOSMemory()
		}
		after, countErr := packetsSent()
		if err := errors.Join(err, countErr); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if own == 0 {
			fmt.Printf("%s: %d bytes in %d packets, %.1f s\n", name, ch.received, after-before, time.Since(began).Seconds())
		}
	}
	finalize.Call()
	return nil
}

// packetsSent counts for all ranks, since they share the device.
func packetsSent() (int, error) {
	text, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// churn makes calls on new slices, with values that no earlier call had, so that
// stale pages cannot pass for the right ones.
type churn struct {
	calls    uint32
	received int // bytes that must have come from other ranks
}

func churnValue(call uint32, rank, i int) uint32 {
	return (call<<8+uint32(rank))*2654435761 + uint32(i)*40503
}

func (ch *churn) input(rank, n int) []uint32 {
	s := make([]uint32, n)
	for i := range s {
		s[i] = churnValue(ch.calls, rank, i)
	}
	return s
}

// check compares the result of a call that returned err. Of its elements,
// foreign depend on other ranks.
func (ch *churn) check(what string, err error, got []uint32, foreign int, want func(i int) uint32) error {
	if err != nil {
		return fmt.Errorf("%s of %d: %w", what, len(got), err)
	}
	for i, value := range got {
		if value != want(i) {
			return fmt.Errorf("WRONG: %s of %d, call %d: element %d is %#x, not %#x", what, len(got), ch.calls, i, value, want(i))
		}
	}
	ch.received += 4 * foreign
	return nil
}

func (ch *churn) allreduce(ctx context.Context, c *runtime.Comm, n int) error {
	ch.calls++
	src := ch.input(c.Rank(), n)
	dst := src
	if ch.calls%2 == 0 {
		dst = make([]uint32, n)
	}
	return ch.check("allreduce", collective.Allreduce(ctx, c, dst, src, collective.Sum), dst, n, func(i int) (sum uint32) {
		for rank := range c.Size() {
			sum += churnValue(ch.calls, rank, i)
		}
		return sum
	})
}

func (ch *churn) broadcast(ctx context.Context, c *runtime.Comm, n int) error {
	ch.calls++
	root, buf := c.Size()-1, ch.input(c.Rank(), n)
	return ch.check("broadcast", collective.Broadcast(ctx, c, buf, root), buf, n, func(i int) uint32 {
		return churnValue(ch.calls, root, i)
	})
}

func (ch *churn) allgather(ctx context.Context, c *runtime.Comm, n int) error {
	ch.calls++
	n /= c.Size()
	dst := make([]uint32, n*c.Size())
	return ch.check("allgather", collective.Allgather(ctx, c, dst, ch.input(c.Rank(), n)), dst, len(dst)-n, func(i int) uint32 {
		return churnValue(ch.calls, i/n, i%n)
	})
}

func (ch *churn) alltoall(ctx context.Context, c *runtime.Comm, n int) error {
	ch.calls++
	n /= c.Size()
	dst := make([]uint32, n*c.Size())
	return ch.check("alltoall", collective.Alltoall(ctx, c, dst, ch.input(c.Rank(), len(dst))), dst, len(dst)-n, func(i int) uint32 {
		return churnValue(ch.calls, i/n, c.Rank()*n+i%n)
	})
}

func (ch *churn) sendRecv(ctx context.Context, c *runtime.Comm, n int) error {
	ch.calls++
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	dst := make([]uint32, n)
	_, err := runtime.SendRecv(ctx, c, next, 0, ch.input(c.Rank(), n), previous, 0, dst)
	return ch.check("sendrecv", err, dst, n, func(i int) uint32 { return churnValue(ch.calls, previous, i) })
}

// burst starts to send src to every other rank, in messages of n elements, before
// it receives any.
func (ch *churn) burst(ctx context.Context, c *runtime.Comm, dst, src []uint32, n int) error {
	ch.calls++
	for i := range src {
		src[i] = churnValue(ch.calls, c.Rank(), i)
	}
	var sends []*runtime.Request
	for part := range slices.Chunk(src, n) {
		for step := 1; step < c.Size(); step++ {
			sends = append(sends, runtime.StartSend(ctx, c, (c.Rank()+step)%c.Size(), 0, part))
		}
	}
	for step := 1; step < c.Size(); step++ {
		from := (c.Rank() + step) % c.Size()
		var err error
		for i := 0; i < len(dst) && err == nil; i += n {
			_, err = runtime.Recv(ctx, c, from, 0, dst[i:][:n])
		}
		if err := ch.check("burst", err, dst, len(dst), func(i int) uint32 { return churnValue(ch.calls, from, i) }); err != nil {
			return err
		}
	}
	for _, send := range sends {
		if err := send.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// once is a Run whose buffers the next one would find at the same addresses.
func (ch *churn) once(ctx context.Context, c *runtime.Comm) error {
	if err := ch.allreduce(ctx, c, 1500); err != nil {
		return err
	}
	return ch.allreduce(ctx, c, 300_000)
}

// bursts sends more than any window or pool holds, in short messages and in long.
func (ch *churn) bursts(ctx context.Context, c *runtime.Comm) error {
	// The slices stay, so that what comes and goes is the library's own memory.
	const total = 1_500_000
	dst, src := make([]uint32, total), make([]uint32, total)
	for _, n := range []int{30_000, 30_000, 30_000, 1500, 1500} {
		if err := ch.burst(ctx, c, dst, src, n); err != nil {
			return err
		}
		debug.FreeOSMemory()
	}
	return nil
}

// newSlices returns each call's slices to the system. The next call's mostly get
// the same addresses, on other pages.
func (ch *churn) newSlices(ctx context.Context, c *runtime.Comm) error {
	calls := []func(context.Context, *runtime.Comm, int) error{ch.allreduce, ch.broadcast, ch.allgather, ch.alltoall, ch.sendRecv}
	for _, n := range []int{8, 1500, 6000, 16 << 10, 70_000, 300_000, 1<<20 + 6} {
		for _, call := range calls {
			for range 3 {
				if err := call(ctx, c, n); err != nil {
					return err
				}
				debug.FreeOSMemory()
			}
		}
	}
	return nil
}
