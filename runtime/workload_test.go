package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

var errWrong = errors.New("wrong result")

// workload is one rank's part in a random mix of everything, each result checked.
type workload struct {
	comm   *runtime.Comm
	random *rand.Rand // draws the same on all ranks of comm
	// jitter, unless nil, makes the rank dawdle now and then.
	jitter *rand.Rand
	// slow, unless nil, is called by the rank, its handlers and its goroutines wherever they might compute.
	slow func()
	// sabotage, unless nil, is called before each step, and may end the workload.
	sabotage func(ctx context.Context, c *runtime.Comm) error
	// longOdds is one over the share of vectors that take several frames.
	longOdds   int
	depth      int
	background bool
	// operations counts this rank's collectives and messages.
	operations int

	group   objgroup.Proxy[relay]
	pending []*runtime.Request
}

func (w *workload) run(ctx context.Context, steps int) (err error) {
	kinds := []func(context.Context) error{w.allreduce, w.allreduce, w.broadcast, w.alltoall, w.scan, w.ring}
	if w.slow != nil {
		kinds = append(kinds, w.delegate)
	}
	if w.depth < 2 {
		kinds = append(kinds, w.split, w.goAhead)
	}
	if !w.background {
		if w.group, err = objgroup.New(ctx, w.comm, "relays", new(relay)); err != nil {
			return err
		}
		w.group.Local().group, w.group.Local().slow = w.group, w.slow
		kinds = append(kinds, w.epoch, w.localEpoch)
	}
	for range steps {
		if w.jitter != nil && w.jitter.IntN(100) == 0 {
			time.Sleep(time.Duration(1<<w.jitter.IntN(15)) * time.Microsecond) // past each stage of a wait
		}
		if w.slow != nil {
			w.slow()
		}
		if w.sabotage != nil {
			if err := w.sabotage(ctx, w.comm); err != nil {
				return err
			}
		}
		if err := kinds[w.random.IntN(len(kinds))](ctx); err != nil {
			return err
		}
		w.operations++
	}
	if !w.background {
		err = w.group.Destroy(ctx)
	}
	return errors.Join(err, w.collect(0))
}

func (w *workload) length() int {
	if w.random.IntN(w.longOdds) == 0 {
		return w.random.IntN(100_000)
	}
	return w.random.IntN(1 << w.random.IntN(9)) // short ones often repeat
}

// checked requires that element i of got is the sum of those of ramp(seed) for
// count seeds from first on.
func checked(err error, got []int32, first, count int) error {
	for i := 0; i < len(got) && err == nil; i++ {
		if want := int32((count*first+count*(count-1)/2)*1_000_003 + count*i); got[i] != want {
			err = fmt.Errorf("%w: element %d of %d is %d, not %d", errWrong, i, len(got), got[i], want)
		}
	}
	return err
}

func (w *workload) using() collective.Option {
	all := []collective.Algorithm{collective.RecursiveDoubling, collective.Rabenseifner, collective.Ring, collective.Tree, collective.Circulant, nil}
	return collective.Using(all[w.random.IntN(len(all))])
}

func (w *workload) allreduce(ctx context.Context) error {
	seed := w.random.IntN(100)
	x := ramp(seed+w.comm.Rank(), w.length())
	opts := []collective.Option{w.using()}[:seed%2]
	return checked(collective.Allreduce(ctx, w.comm, x, x, collective.Sum, opts...), x, seed, w.comm.Size())
}

func (w *workload) broadcast(ctx context.Context) error {
	root, x := w.random.IntN(w.comm.Size()), ramp(w.comm.Rank(), w.length())
	return checked(collective.Broadcast(ctx, w.comm, x, root), x, root, 1)
}

func (w *workload) scan(ctx context.Context) error {
	x := ramp(w.comm.Rank(), w.length())
	return checked(collective.Scan(ctx, w.comm, x, x, collective.Sum), x, 0, w.comm.Rank()+1)
}

func (w *workload) alltoall(ctx context.Context) error {
	n, ranks := w.length()/4, w.comm.Size()
	var x []int32
	for to := range ranks {
		x = append(x, ramp(w.comm.Rank()*ranks+to, n)...)
	}
	err := collective.Alltoall(ctx, w.comm, x, x)
	for from := range ranks {
		err = checked(err, x[from*n:][:n], from*ranks+w.comm.Rank(), 1)
	}
	return err
}

// ring has a message under way during a collective.
func (w *workload) ring(ctx context.Context) error {
	c, n := w.comm, w.length()
	shift, tag, dst := w.random.IntN(c.Size()), w.random.IntN(1<<30), make([]int32, n)
	send := runtime.StartSend(ctx, c, (c.Rank()+shift)%c.Size(), tag, ramp(c.Rank(), n))
	err := w.allreduce(ctx)
	status, received := runtime.Recv(ctx, c, runtime.AnySource, tag, dst)
	w.operations++
	return checked(errors.Join(err, received, send.Wait()), dst, status.Source, 1)
}

// delegate has a goroutine send what another rank waits for.
func (w *workload) delegate(ctx context.Context) error {
	c, shift, tag, sent := w.comm, w.random.IntN(w.comm.Size()), w.random.IntN(1<<30), make(chan error)
	go func() {
		w.slow()
		sent <- runtime.Send(ctx, c, (c.Rank()+shift)%c.Size(), tag, []int{0})
	}()
	return errors.Join(recv(ctx, c, runtime.AnySource, tag), <-sent)
}

func (w *workload) child(c *runtime.Comm, seed uint64) *workload {
	return &workload{comm: c, random: rand.New(rand.NewPCG(seed, 0)), longOdds: w.longOdds, depth: w.depth + 1, background: w.background, slow: w.slow}
}

func (w *workload) split(ctx context.Context) error {
	seed := w.random.Uint64()
	own := rand.New(rand.NewPCG(seed, uint64(w.comm.Rank())))
	c, err := w.comm.Split(ctx, own.IntN(4)-1, own.Int())
	if c == nil {
		return err
	}
	defer c.Close()
	child := w.child(c, seed)
	child.jitter, child.sabotage = w.jitter, w.sabotage
	err = child.run(ctx, 4)
	w.operations += child.operations
	return err
}

func (w *workload) goAhead(ctx context.Context) error {
	child := w.child(nil, w.random.Uint64())
	w.pending = append(w.pending, w.comm.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
		child.comm, child.background = c, true
		return child.run(ctx, 3)
	}))
	w.operations += 2
	return w.collect(2)
}

func (w *workload) collect(leaving int) (err error) {
	for ; len(w.pending) > leaving && err == nil; w.pending = slices.Delete(w.pending, 0, 1) {
		err = w.pending[0].Wait()
	}
	return err
}

// relay passes batons on, and checks the sums that it is given.
type relay struct {
	group      objgroup.Proxy[relay]
	slow       func()
	home, sums int
}

// baton goes on to the next rank for some laps, and then home.
type baton struct {
	hops, home int
	load       []int32
}

func (r *relay) Pass(ctx context.Context, b baton) error {
	c := r.group.Comm()
	if r.slow != nil {
		r.slow()
	}
	next := (c.Rank() + 1) % c.Size()
	if b.hops--; b.hops < 0 {
		r.home++
		return checked(nil, b.load, c.Rank(), 1)
	} else if b.hops == 0 {
		next = b.home
	}
	return objgroup.Send(ctx, r.group, next, (*relay).Pass, b)
}

func (r *relay) Summed(_ context.Context, sum []int32) error {
	r.sums++
	return checked(nil, sum, 0, r.group.Comm().Size())
}

func (w *workload) throw(ctx context.Context, batons int) (err error) {
	for i := 0; i < batons && err == nil; i++ {
		b := baton{1 + w.random.IntN(8), w.comm.Rank(), ramp(w.comm.Rank(), w.length())}
		w.operations += b.hops + 1
		err = objgroup.Send(ctx, w.group, w.random.IntN(w.comm.Size()), (*relay).Pass, b)
	}
	return err
}

// ended checks that an epoch has handled so many batons and sums since the last.
func (w *workload) ended(err error, batons, sums int) error {
	r := w.group.Local()
	if err == nil && (r.home != batons || r.sums != sums) {
		err = fmt.Errorf("%w: the epoch ended with %d of %d batons and %d of %d sums", errWrong, r.home, batons, r.sums, sums)
	}
	r.home, r.sums = 0, 0
	return err
}

func (w *workload) epoch(ctx context.Context) error {
	batons, sums := w.random.IntN(8), w.random.IntN(4)
	return w.ended(w.comm.Epoch(ctx, func(ctx context.Context) error {
		err := w.throw(ctx, batons)
		for range sums {
			x := ramp(w.comm.Rank(), w.length())
			key := collective.Key(w.random.Uint64N(1 << w.random.IntN(30)))
			err = errors.Join(err, objgroup.Allreduce(ctx, w.group, (*relay).Summed, x, x, collective.Sum, key, w.using()))
		}
		w.operations += sums
		return errors.Join(err, w.broadcast(ctx))
	}), batons, sums)
}

// localEpoch ends in a collective one, where ranks that are done serve the rest.
func (w *workload) localEpoch(ctx context.Context) error {
	return w.comm.Epoch(ctx, func(ctx context.Context) error {
		return w.ended(w.comm.LocalEpoch(ctx, func(ctx context.Context) error { return w.throw(ctx, 2) }), 2, 0)
	})
}
