package collection_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// A linked element greets its namesakes in two collections, and its rank's object in a group.
type linked struct {
	Own, Other links
	Desk       objgroup.Proxy[desk]
	Greeted    int
}

type links = collection.Proxy[int, linked]

type desk struct{ greeted int }

const linkCount = 6

func (d *desk) Greet(context.Context, int) error { d.greeted++; return nil }

func (l *linked) Greet(_ context.Context, worth int) error { l.Greeted += worth; return nil }

func (l *linked) GreetAll(ctx context.Context, _ int) error {
	_, i := collection.Self[int, linked](ctx)
	return errors.Join(collection.Send(ctx, l.Own, i, (*linked).Greet, 1), collection.Send(ctx, l.Other, i, (*linked).Greet, 10),
		objgroup.Send(ctx, l.Desk, 0, (*desk).Greet, 0))
}

// linkedWorld has collections "a" and "b", which refer to each other and to the group "desk".
type linkedWorld struct {
	*testing.T
	dir   string
	comm  *runtime.Comm
	named map[string]links
	desk  objgroup.Proxy[desk]
}

func inLinkedWorld(t *testing.T, dir string, ranks int, f func(context.Context, *linkedWorld)) {
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		f(ctx, &linkedWorld{T: t, dir: dir, comm: c, named: map[string]links{}})
		return nil
	})
}

func (w *linkedWorld) restore(ctx context.Context, names ...string) {
	for _, name := range names {
		var err error
		if name == "desk" {
			w.desk, err = objgroup.New(ctx, w.comm, name, new(desk))
		} else {
			w.named[name], err = collection.Load[int, linked](ctx, w.comm, name, filepath.Join(w.dir, name))
		}
		require.NoError(w, err)
	}
}

func (w *linkedWorld) create(ctx context.Context) {
	w.restore(ctx, "desk")
	for _, name := range []string{"a", "b"} {
		local := map[int]*linked{}
		for i := w.comm.Rank(); i < linkCount; i += w.comm.Size() {
			local[i] = new(linked)
		}
		p, err := collection.New(ctx, w.comm, name, local)
		require.NoError(w, err)
		w.named[name] = p
	}
	for own, other := range map[string]string{"a": "b", "b": "a"} {
		for _, l := range w.named[own].Local() {
			l.Own, l.Other, l.Desk = w.named[own], w.named[other], w.desk
		}
	}
}

func (w *linkedWorld) save(ctx context.Context, names ...string) {
	for _, name := range names {
		require.NoError(w, w.named[name].Save(ctx, filepath.Join(w.dir, name)))
	}
}

func (w *linkedWorld) moveOn(ctx context.Context, name string) {
	require.NoError(w, w.comm.Epoch(ctx, func(ctx context.Context) (err error) {
		for i := range w.named[name].Local() {
			err = errors.Join(err, w.named[name].Migrate(ctx, i, (w.comm.Rank()+1)%w.comm.Size()))
		}
		return err
	}))
}

func (w *linkedWorld) requireGreetings(ctx context.Context) {
	require.NoError(w, w.comm.Epoch(ctx, func(ctx context.Context) error {
		if w.comm.Rank() > 0 {
			return nil
		}
		return errors.Join(collection.Broadcast(ctx, w.named["a"], (*linked).GreetAll, 0), collection.Broadcast(ctx, w.named["b"], (*linked).GreetAll, 0))
	}))
	for _, name := range []string{"a", "b"} {
		for _, e := range everyElement(w, ctx, w.named[name], linkCount) {
			require.Equal(w, 11, e.Element.Greeted)
		}
	}
	if w.comm.Rank() == 0 {
		require.Equal(w, 2*linkCount, w.desk.Local().greeted)
	}
}

func savedLinks(t *testing.T) (dir string) {
	dir = t.TempDir()
	inLinkedWorld(t, dir, 2, func(ctx context.Context, w *linkedWorld) {
		w.create(ctx)
		w.save(ctx, "a", "b")
	})
	return dir
}

func TestLoadedProxiesWorkInAnyOrder(t *testing.T) {
	dir := savedLinks(t)
	for _, order := range [][]string{{"a", "b", "desk"}, {"desk", "b", "a"}} {
		inLinkedWorld(t, dir, linkCount+1, func(ctx context.Context, w *linkedWorld) { // one rank loads nothing
			for _, name := range order {
				if w.restore(ctx, name); name != "desk" {
					w.moveOn(ctx, name)
				}
			}
			w.requireGreetings(ctx)
		})
	}
}

func TestLoadedProxiesFollowARollback(t *testing.T) {
	for _, destroys := range []bool{false, true} {
		inLinkedWorld(t, t.TempDir(), 2, func(ctx context.Context, w *linkedWorld) {
			w.create(ctx)
			w.save(ctx, "a", "b")
			for _, name := range []string{"a", "b", "a", "b"} {
				if destroys {
					require.NoError(t, w.named[name].Destroy(ctx))
				}
				w.restore(ctx, name)
			}
			w.requireGreetings(ctx)
		})
	}
}

func TestAnUnresolvedProxyNamesItsCollectionAndCanBeSavedAgain(t *testing.T) {
	dir := savedLinks(t)
	inLinkedWorld(t, dir, 3, func(ctx context.Context, w *linkedWorld) {
		w.restore(ctx, "a")
		for i, l := range w.named["a"].Local() {
			err := collection.Send(ctx, l.Other, i, (*linked).Greet, 0)
			ranktest.RequireError(t, err, runtime.ErrArgument, "from a checkpoint", `linked "b"`)
			ranktest.RequireError(t, objgroup.Send(ctx, l.Desk, 0, (*desk).Greet, 0), runtime.ErrArgument, `desk "desk"`)
			require.Panics(t, func() { l.Other.Local()(nil) })
		}
		w.save(ctx, "a")
	})
	inLinkedWorld(t, dir, 2, func(ctx context.Context, w *linkedWorld) {
		w.restore(ctx, "a", "b", "desk")
		w.requireGreetings(ctx)
	})
}

func TestALoadedProxyNeverStandsForTheWrongNamesake(t *testing.T) {
	inLinkedWorld(t, t.TempDir(), 1, func(ctx context.Context, w *linkedWorld) {
		w.create(ctx)
		require.NoError(t, w.named["b"].Destroy(ctx))
		w.restore(ctx, "desk")
		w.save(ctx, "a")
		w.restore(ctx, "a")
		l := everyElement(t, ctx, w.named["a"], linkCount)[0].Element
		require.ErrorContains(t, l.Other.Remove(ctx, 0), `"b" (destroyed before Save)`)
		require.ErrorContains(t, objgroup.Send(ctx, l.Desk, 0, (*desk).Greet, 0), `"desk" (hidden at Save`)
	})
}

func TestAProxyOfAGroupWithoutRankZeroIsRestored(t *testing.T) {
	inLinkedWorld(t, t.TempDir(), 2, func(ctx context.Context, w *linkedWorld) {
		w.create(ctx)
		alone, err := w.comm.Split(ctx, w.comm.Rank(), 0)
		require.NoError(t, err)
		own, err := objgroup.New(ctx, alone, fmt.Sprint("desk ", w.comm.Rank()), new(desk))
		require.NoError(t, err)
		for _, l := range w.named["a"].Local() {
			l.Desk = own
		}
		w.save(ctx, "a")
		w.restore(ctx, "a")
		for _, l := range w.named["a"].Local() {
			require.Same(t, own.Local(), l.Desk.Local())
		}
	})
}
