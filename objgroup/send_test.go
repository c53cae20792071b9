package objgroup_test

import (
	"bytes"
	"context"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// collector is a generic object that keeps what it receives.
type collector[M any] struct{ got []M }

func (c *collector[M]) Keep(_ context.Context, m M) error {
	c.got = append(c.got, m)
	return nil
}

// requireTravels sends messages from rank 0 to both ranks. Rank 1 never sends
// one, so it must decode them knowing only its object.
func requireTravels[M any](t *testing.T, messages ...M) {
	t.Helper()
	keep := objgroup.Method[collector[M], M]("Keep")
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, err := objgroup.New(ctx, c, "collector", new(collector[M]), objgroup.Requires("Keep"))
		require.NoError(t, err)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			for _, m := range messages[:len(messages)*(1-c.Rank())] {
				require.NoError(t, objgroup.Broadcast(ctx, p, keep, m))
			}
			return nil
		}))
		require.Equal(t, messages, p.Local().got)
		return nil
	})
}

func TestEveryKindOfMessageArrivesAsSent(t *testing.T) {
	type edge struct {
		step, side int
		values     []float64
	}
	type record struct {
		Name  string
		Tags  map[string][]int
		Next  *record
		Where netip.Addr // a BinaryMarshaler with unexported fields
	}
	requireTravels(t, struct{}{}, struct{}{})
	requireTravels(t, int8(-1), 0, 1)
	requireTravels(t, [3]complex128{1i, 2, 3i}, [3]complex128{})
	requireTravels(t, []uint16{1, 2, 3}, []uint16{4, 5, 6}, []uint16{7})
	requireTravels(t, edge{1, 2, slices.Repeat([]float64{0.5}, 200_000)}, edge{3, 4, []float64{1}})
	requireTravels(t, "text", "", "\xff not UTF-8")
	requireTravels(t, map[int]string{1: "a"}, map[int]string{2: "b"})
	requireTravels(t, &record{"a", map[string][]int{"x": {1}}, &record{Name: "b"}, netip.IPv6Loopback()}, nil)
}

func refusalOf[M any](t *testing.T, m M) error {
	return ranktest.Try(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		p, err := objgroup.New(ctx, c, "collector", new(collector[M]))
		require.NoError(t, err)
		return objgroup.Send(ctx, p, 0, objgroup.Method[collector[M], M]("Keep"), m)
	})
}

func TestATypeThatWouldLoseDataIsRefusedByName(t *testing.T) {
	type signal struct{ Wake chan int }
	type secret struct {
		Open   string
		hidden map[int]int
	}
	ranktest.RequireError(t, refusalOf(t, signal{}), runtime.ErrArgument, "objgroup.Send", "signal", "Wake")
	ranktest.RequireError(t, refusalOf(t, secret{hidden: map[int]int{}}), runtime.ErrArgument, "secret", "hidden")
}

func sendFromGenericCode[M any](ctx context.Context, p objgroup.Proxy[collector[M]], m M) error {
	return objgroup.Send(ctx, p, 0, (*collector[M]).Keep, m)
}

func (a *actor) unexported(context.Context, int) error { return nil }

func TestAFunctionThatIsNoHandlerIsRefusedWithTheCure(t *testing.T) {
	runActors(t, 1, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		closure := func(a *actor, ctx context.Context, n int) error { return a.Note(ctx, n) }
		for _, h := range []func(*actor, context.Context, int) error{closure, (*actor).unexported} {
			ranktest.RequireError(t, objgroup.Send(ctx, a.Proxy, 0, h, 1), runtime.ErrArgument, "exported method", "(*actor).Name")
		}
		ranktest.RequireError(t, objgroup.Send(ctx, a.Proxy, 0, objgroup.Method[actor, string]("Note"), ""), runtime.ErrArgument, "Method found none")

		p, err := objgroup.New(ctx, c, "generic", new(collector[int]))
		require.NoError(t, err)
		ranktest.RequireError(t, sendFromGenericCode(ctx, p, 1), runtime.ErrArgument, "use objgroup.Method")
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return objgroup.Send(ctx, p, 0, (*collector[int]).Keep, 2) }))
		require.Equal(t, []int{2}, p.Local().got)
		return nil
	})
}

func TestMessagesOfAnySizeKeepTheirOrderAndAreTheHandlersToKeep(t *testing.T) {
	sizes := []int{2, 24, 24, 25, 4097, 70_000, 3, 128<<10 - 8, 128<<10 - 7, ranktest.Scale(20<<20, 3<<20), 2, 2}
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		got := make([][][]byte, 3)
		a.onBytes = func(_ context.Context, b []byte) error {
			got[b[0]/16] = append(got[b[0]/16], b)
			return nil
		}
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			for i, size := range sizes {
				message := bytes.Repeat([]byte{byte(c.Rank()*16 + i)}, size)
				require.NoError(t, objgroup.Broadcast(ctx, a.Proxy, (*actor).Bytes, message))
				clear(message)
			}
			return nil
		}))
		for sender, messages := range got {
			require.Len(t, messages, len(sizes))
			for i, b := range messages {
				require.Equal(t, []int{sizes[i], sizes[i]}, []int{len(b), bytes.Count(b, []byte{byte(sender*16 + i)})})
			}
		}
		return nil
	})
}

func TestMulticastReachesEachListedRankOnce(t *testing.T) {
	runActors(t, 4, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			err := objgroup.Multicast(ctx, a.Proxy, []int{0, 4}, (*actor).Note, -1)
			ranktest.RequireError(t, err, runtime.ErrArgument, "rank 4 is out of range", `"actors"`)
			require.NoError(t, objgroup.Multicast(ctx, a.Proxy, nil, (*actor).Note, -1))
			return objgroup.Multicast(ctx, a.Proxy, []int{3, 1, 3}, (*actor).Note, c.Rank())
		}))
		require.ElementsMatch(t, upTo(c.Rank()%2*4), a.notes)
		return nil
	})
}

// invitation asks for a note to be sent back through the proxy inside it.
type invitation struct {
	Reply objgroup.Proxy[actor]
	To    int
}

type guest struct{}

// Invited has a value receiver, which is as good.
func (guest) Invited(ctx context.Context, i invitation) error {
	return objgroup.Send(ctx, i.Reply, i.To, (*actor).Note, i.Reply.Comm().Rank())
}

func (g guest) InvitedByName(ctx context.Context, m map[string]invitation) error {
	return g.Invited(ctx, m["you"])
}

func TestAProxyTravelsInsideAMessage(t *testing.T) {
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		guests, err := objgroup.New(ctx, c, "guests", new(guest))
		require.NoError(t, err)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			i := invitation{a.Proxy, c.Rank()}
			require.NoError(t, objgroup.Broadcast(ctx, guests, (*guest).Invited, i))
			return objgroup.Broadcast(ctx, guests, (*guest).InvitedByName, map[string]invitation{"you": i})
		}))
		require.ElementsMatch(t, []int{0, 1, 2, 0, 1, 2}, a.notes)
		require.Same(t, a, a.Local())
		return nil
	})
}

func TestAProxyIsOfNoUseOutsideItsGroup(t *testing.T) {
	err := ranktest.Try(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		alone, err := world.Split(ctx, world.Rank(), 0)
		require.NoError(t, err)
		a := newActor(t, ctx, alone, "alone")
		strangers, err := objgroup.New(ctx, world, "strangers", new(collector[invitation]))
		require.NoError(t, err)
		require.NoError(t, world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Send(ctx, strangers, 1-world.Rank(), (*collector[invitation]).Keep, invitation{Reply: a.Proxy})
		}))
		foreign := strangers.Local().got[0].Reply
		require.Nil(t, foreign.Local())
		require.Nil(t, foreign.Comm())
		return objgroup.Send(ctx, foreign, 0, (*actor).Note, 1)
	})
	ranktest.RequireError(t, err, runtime.ErrArgument, "no object on this rank")
}
