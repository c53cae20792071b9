// Package pretend lets a test say on what cluster a Run's goroutine ranks are to be. It
// travels in Run's context, so that runtime exports nothing for it.
package pretend

import (
	"context"

	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/delay"
)

// Cluster is the ranks' surroundings. The zero value is the truth: one host, and no delays.
type Cluster struct {
	// Hosts, unless nil, has each rank's host. Equal numbers mean the same one.
	Hosts []int
	// Seed, unless zero, has frames arrive late.
	Seed uint64
}

type key struct{}

// On returns a context for a Run on the cluster.
func On(ctx context.Context, c Cluster) context.Context { return context.WithValue(ctx, key{}, &c) }

// Take returns the cluster of a context, and a context without it, for the Runs that the
// ranks may start.
func Take(ctx context.Context) (Cluster, context.Context) {
	if c, ok := ctx.Value(key{}).(*Cluster); ok {
		return *c, context.WithValue(ctx, key{}, nil)
	}
	return Cluster{}, ctx
}

// Delay returns a world rank's end of a transport, with the cluster's delays.
func (c Cluster) Delay(end transport.Shared, rank int) transport.Shared {
	if c.Seed == 0 {
		return end
	}
	return delay.Wrap(end, c.Seed, rank)
}
