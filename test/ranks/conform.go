//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// A check makes calls on vectors of about n elements and compares their results
// with plain Go. All ranks of c run it.
type check func(ctx context.Context, c *runtime.Comm, n int) error

var checks = []check{
	allreduce, namedAlgorithms, rankOrder, rooted, blocks, uneven, scans, pointToPoint, background, subgroup, objects,
}

// conform runs every check on lengths from nothing to several frames.
func conform(ctx context.Context, world *runtime.Comm) error {
	// The longest takes more than a window of the MPI transport, and several segments.
	long, longest := 100_003, 1_000_003
	if racing { // which makes the plain Go sums far slower
		long, longest = 17_003, 150_003
	}
	for _, n := range []int{0, 1, 7, 1500, long} {
		for i, check := range checks {
			if err := check(ctx, world, n); err != nil {
				return fmt.Errorf("check %d, length %d: %w", i, n, err)
			}
		}
	}
	return allreduce(ctx, world, longest)
}

func sumRanks(ctx context.Context, c *runtime.Comm) error { return allreduce(ctx, c, 100) }

func allreduce(ctx context.Context, c *runtime.Comm, n int) error {
	src, dst := input(float, c.Rank(), n), make([]float32, n)
	want := reduced(c.Hosts(), n, float, add)
	err := collective.Allreduce(ctx, c, dst, src, collective.Sum)
	if err := expect("Allreduce", err, dst, want); err != nil {
		return err
	}
	err = collective.Allreduce(ctx, c, src, src, collective.Sum)
	return expect("Allreduce in place", err, src, want)
}

func namedAlgorithms(ctx context.Context, c *runtime.Comm, n int) error {
	want := reduced(flat(c.Size()), n, float, add)
	for _, a := range []collective.Algorithm{collective.RecursiveDoubling, collective.Rabenseifner} {
		x := input(float, c.Rank(), n)
		err := collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(a))
		if err := expect(a.Name(), err, x, want); err != nil {
			return err
		}
	}
	largest := reduced(flat(c.Size()), n, integer, func(a, b int64) int64 { return max(a, b) })
	for _, a := range []collective.Algorithm{collective.Ring, collective.Tree} {
		x := input(integer, c.Rank(), n)
		err := collective.Allreduce(ctx, c, x, x, collective.Max, collective.Using(a))
		if err := expect(a.Name(), err, x, largest); err != nil {
			return err
		}
	}
	return nil
}

func rankOrder(ctx context.Context, c *runtime.Comm, n int) error {
	x := input(someAffine, c.Rank(), n)
	err := collective.Allreduce(ctx, c, x, x, collective.Func(compose))
	return expect("Allreduce of a Func", err, x, reduced(flat(c.Size()), n, someAffine, compose))
}

func rooted(ctx context.Context, c *runtime.Comm, n int) error {
	root := n % c.Size()
	dst := make([]float32, n)
	err := collective.Reduce(ctx, c, dst, input(float, c.Rank(), n), collective.Sum, root)
	if c.Rank() == root {
		err = expect("Reduce", err, dst, reduced(c.Hosts(), n, float, add))
	}
	if err != nil {
		return err
	}
	x := input(integer, c.Rank(), n)
	err = collective.Broadcast(ctx, c, x, root)
	return expect("Broadcast", err, x, input(integer, root, n))
}

// blocks checks the calls that have a block for each rank.
func blocks(ctx context.Context, c *runtime.Comm, n int) error {
	rank, size, root := c.Rank(), c.Size(), n%c.Size()
	n = (n + size - 1) / size
	own, whole := input(integer, rank, n), input(integer, rank, n*size)
	joined := vector(n*size, func(i int) int64 { return integer(i/n, i%n) })
	block, all, sums := make([]int64, n), make([]int64, n*size), make([]float32, n)

	err := collective.Allgather(ctx, c, all, own)
	if err := expect("Allgather", err, all, joined); err != nil {
		return err
	}
	err = collective.Alltoall(ctx, c, all, whole)
	if err := expect("Alltoall", err, all, vector(n*size, func(i int) int64 { return integer(i/n, rank*n+i%n) })); err != nil {
		return err
	}
	if err = collective.Gather(ctx, c, all, own, root); rank == root {
		err = expect("Gather", err, all, joined)
	}
	if err != nil {
		return err
	}
	err = collective.Scatter(ctx, c, block, whole, root)
	if err := expect("Scatter", err, block, input(integer, root, n*size)[rank*n:][:n]); err != nil {
		return err
	}
	err = collective.ReduceScatter(ctx, c, sums, input(float, rank, n*size), collective.Sum)
	return expect("ReduceScatter", err, sums, reduced(c.Hosts(), n*size, float, add)[rank*n:][:n])
}

// uneven checks the calls whose blocks differ in length.
func uneven(ctx context.Context, c *runtime.Comm, n int) error {
	rank, size, root := c.Rank(), c.Size(), n%c.Size()
	counts := vector(size, func(r int) int { return n / size * (r % 3) })
	blockOf := func(r int) []int64 { return input(integer, r, counts[r]) }
	joined := slices.Concat(vector(size, blockOf)...)

	all, gotCounts, err := collective.AllgatherV(ctx, c, nil, blockOf(rank))
	if err := errors.Join(expect("AllgatherV", err, all, joined), expect("its counts", err, gotCounts, counts)); err != nil {
		return err
	}
	if all, _, err = collective.GatherV(ctx, c, nil, blockOf(rank), root); rank == root {
		err = expect("GatherV", err, all, joined)
	}
	if err != nil {
		return err
	}
	block, err := collective.ScatterV(ctx, c, nil, joined, counts, root)
	if err := expect("ScatterV", err, block, blockOf(rank)); err != nil {
		return err
	}
	between := func(from, to int) []int64 { return input(integer, from*size+to, counts[to]) }
	all, _, err = collective.AlltoallV(ctx, c, nil,
		slices.Concat(vector(size, func(to int) []int64 { return between(rank, to) })...), counts)
	return expect("AlltoallV", err, all, slices.Concat(vector(size, func(from int) []int64 { return between(from, rank) })...))
}

func scans(ctx context.Context, c *runtime.Comm, n int) error {
	src, dst := input(someAffine, c.Rank(), n), make([]affine, n)
	err := collective.Scan(ctx, c, dst, src, collective.Func(compose))
	if err := expect("Scan", err, dst, reduced(flat(c.Rank()+1), n, someAffine, compose)); err != nil {
		return err
	}
	if err = collective.ExclusiveScan(ctx, c, dst, src, collective.Func(compose)); c.Rank() > 0 {
		err = expect("ExclusiveScan", err, dst, reduced(flat(c.Rank()), n, someAffine, compose))
	}
	if err != nil {
		return err
	}
	return collective.Barrier(ctx, c)
}

// pointToPoint shifts vectors round a ring, and then sends them all to rank 0.
func pointToPoint(ctx context.Context, c *runtime.Comm, n int) error {
	rank, size := c.Rank(), c.Size()
	src, dst, previous := input(integer, rank, n), make([]int64, n), (rank+size-1)%size
	_, err := runtime.SendRecv(ctx, c, (rank+1)%size, 1, src, previous, 1, dst)
	if err := expect("SendRecv", err, dst, input(integer, previous, n)); err != nil {
		return err
	}
	if err := runtime.Send(ctx, c, 0, 2, src); err != nil {
		return err
	}
	for i := 0; rank == 0 && i < size; i++ {
		status, err := runtime.Recv(ctx, c, runtime.AnySource, 2, dst)
		if err := expect("Recv", err, dst[:status.Count], input(integer, status.Source, n)); err != nil {
			return err
		}
	}
	return collective.Barrier(ctx, c)
}

// background has three allreduces under way at once.
func background(ctx context.Context, c *runtime.Comm, n int) error {
	reduce := func(ctx context.Context, c *runtime.Comm) error { return allreduce(ctx, c, n) }
	first, second := c.Go(ctx, reduce), c.Go(ctx, reduce)
	return errors.Join(reduce(ctx, c), second.Wait(), first.Wait())
}

// subgroup reduces among the odd ranks and among the even, each in reverse.
func subgroup(ctx context.Context, c *runtime.Comm, n int) error {
	sub, err := c.Split(ctx, c.Rank()%2, -c.Rank())
	if err != nil {
		return err
	}
	defer sub.Close()
	highest := c.Rank() + 2*sub.Rank()
	x := input(someAffine, c.Rank(), n)
	err = collective.Allreduce(ctx, sub, x, x, collective.Func(compose))
	return expect("Allreduce in a subgroup", err, x,
		reduced(flat(sub.Size()), n, func(rank, i int) affine { return someAffine(highest-2*rank, i) }, compose))
}

// tally is an object that checks and counts what it is sent.
type tally struct {
	proxy objgroup.Proxy[tally]
	notes int64
	sum   []float32
}

type note struct {
	From, Hops int
	Values     []int64
}

// Note passes a note on to the next rank, while it has hops left.
func (t *tally) Note(ctx context.Context, m note) error {
	t.notes++
	if err := expect("Send", nil, m.Values, input(integer, m.From, len(m.Values))); err != nil || m.Hops == 0 {
		return err
	}
	m.Hops--
	c := t.proxy.Comm()
	return objgroup.Send(ctx, t.proxy, (c.Rank()+1)%c.Size(), (*tally).Note, m)
}

// Summed keeps the result of an allreduce.
func (t *tally) Summed(_ context.Context, sum []float32) error { t.sum = sum; return nil }

func objects(ctx context.Context, c *runtime.Comm, n int) (err error) {
	const hops = 2
	t := &tally{}
	if t.proxy, err = objgroup.New(ctx, c, "tally", t); err != nil {
		return err
	}
	err = c.Epoch(ctx, func(ctx context.Context) error {
		x := input(float, c.Rank(), n)
		return errors.Join(
			objgroup.Broadcast(ctx, t.proxy, (*tally).Note, note{c.Rank(), hops, input(integer, c.Rank(), n/c.Size())}),
			objgroup.Allreduce(ctx, t.proxy, (*tally).Summed, x, x, collective.Sum))
	})
	if err := expect("objgroup.Allreduce", err, t.sum, reduced(c.Hosts(), n, float, add)); err != nil {
		return err
	}
	if err := expect("the count of notes", nil, []int64{t.notes}, []int64{int64(c.Size() * (1 + hops))}); err != nil {
		return err
	}
	return t.proxy.Destroy(ctx)
}
