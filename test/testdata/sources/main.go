// Sources is built twice, with and without the tag "second", to make one job of two
// binaries. Its argument names what the ranks do.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func (s *stamp) MarshalBinary() ([]byte, error) { return []byte(s.text), nil }

func (s *stamp) UnmarshalBinary(b []byte) error {
	s.text = string(b)
	return nil
}

type (
	route struct{ Stops map[string][]*point }
	note  struct {
		From  objgroup.Proxy[node]
		Stamp stamp
	}
)

func (n *node) record(x int32) error {
	n.got = append(n.got, x)
	return nil
}

func (n *node) Move(_ context.Context, p point) error     { return n.record(p.X) }
func (n *node) Moved(context.Context, []point) error      { return nil }
func (n *node) Note(_ context.Context, m note) error      { return n.record(int32(len(m.Stamp.text))) }
func (n *node) Route(context.Context, route) error        { return nil }
func (n *node) Summed(_ context.Context, x []int32) error { return n.record(x[0]) }

var leftmost = collective.Func(func(a, _ point) point { return a })

// act is a rank's part in the epoch. Only the last rank is the second binary.
func act(ctx context.Context, p objgroup.Proxy[node], what string) error {
	c, points := p.Comm(), []point{{X: 100, Y: 2}}
	last := c.Size() - 1
	switch {
	case what == "harmless":
		sum := []int32{10}
		return errors.Join(objgroup.Send(ctx, p, c.Rank(), (*node).Move, points[0]),
			objgroup.Broadcast(ctx, p, (*node).Note, note{p, stamp{text: "abc"}}),
			objgroup.Allreduce(ctx, p, (*node).Summed, sum, sum, collective.Sum))
	case what == "reduction":
		return objgroup.Allreduce(ctx, p, (*node).Moved, points, points, leftmost)
	case what == "collective":
		return collective.Allreduce(ctx, c, points, points, leftmost)
	case what == "transfer" && c.Rank() == last:
		_, err := runtime.Recv(ctx, c, 0, 0, points)
		return err
	case what == "missing" && c.Rank() == last:
		return objgroup.Send(ctx, p, 0, objgroup.Method[node, int]("Added"), 1)
	case what == "missing", c.Rank() != 0:
		return nil
	case what == "transfer":
		return runtime.Send(ctx, c, last, 0, points)
	case what == "nested":
		return objgroup.Send(ctx, p, last, (*node).Route, route{})
	case what == "broadcast":
		return objgroup.Broadcast(ctx, p, (*node).Move, points[0])
	default:
		return objgroup.Send(ctx, p, last, (*node).Move, points[0])
	}
}

func play(ctx context.Context, c *runtime.Comm) error {
	n := new(node)
	p, err := objgroup.New(ctx, c, "nodes", n)
	if err != nil {
		return err
	}
	if err := c.Epoch(ctx, func(ctx context.Context) error { return act(ctx, p, os.Args[1]) }); err != nil {
		if errors.Is(err, runtime.ErrMismatch) {
			fmt.Println("ErrMismatch:", err)
		}
		return err
	}
	slices.Sort(n.got)
	if want := append(slices.Repeat([]int32{3}, c.Size()), int32(10*c.Size()), 100); !slices.Equal(n.got, want) {
		return fmt.Errorf("WRONG: handled %v, not %v", n.got, want)
	}
	fmt.Printf("ok %d of %d\n", c.Rank(), c.Size())
	return nil
}

func main() {
	if err := runtime.Run(context.Background(), play); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
