// Package hostmem gives the ranks of one host a view of the same memory, apart
// from either contender's, for the benchmark's own use.
package hostmem

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// ErrApart means that not all ranks can map the same memory.
var ErrApart = errors.New("the ranks share no memory")

// process tells this process from all others.
var process = rand.Uint64()

// offered holds, by token, the memory that goroutine ranks are about to take.
var offered sync.Map

// offer is what rank 0 tells the others.
type offer struct {
	token   uint64
	pid, fd int64
}

// Region is zeroed memory that all ranks see.
type Region struct {
	Bytes []byte
	unmap func() error
}

// Close releases this rank's view.
func (r *Region) Close() error {
	if r.unmap == nil {
		return nil
	}
	return r.unmap()
}

// OneProcess reports whether the ranks are goroutines. It is collective.
func OneProcess(ctx context.Context, c *runtime.Comm) (bool, error) {
	all := make([]uint64, c.Size())
	err := collective.Allgather(ctx, c, all, []uint64{process})
	return len(slices.Compact(all)) == 1, err
}

// Share returns a region of the given size, or ErrApart on all ranks. It is collective.
func Share(ctx context.Context, c *runtime.Comm, size int) (*Region, error) {
	together, err := OneProcess(ctx, c)
	if err != nil {
		return nil, err
	}
	if !together && slices.Max(c.Hosts()) > 0 {
		return nil, ErrApart
	}
	o := []offer{{token: rand.Uint64(), fd: -1}}
	if c.Rank() == 0 && together {
		offered.Store(o[0].token, make([]byte, size))
		defer offered.Delete(o[0].token)
	} else if c.Rank() == 0 {
		defer create(&o[0], size)()
	}
	if err := collective.Broadcast(ctx, c, o, 0); err != nil {
		return nil, err
	}
	region := new(Region)
	if memory, ok := offered.Load(o[0].token); ok {
		region.Bytes = memory.([]byte)
	} else {
		region.Bytes, region.unmap = attach(o[0], size)
	}
	// This also keeps the offer open until all have taken it.
	mapped := []int{len(region.Bytes)}
	if err = collective.Allreduce(ctx, c, mapped, mapped, collective.Min); err == nil && mapped[0] < size {
		err = ErrApart
	}
	if err != nil {
		return nil, errors.Join(err, region.Close())
	}
	return region, nil
}
