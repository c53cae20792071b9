package objgroup_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

var seeds = flag.Int("seeds", 0, "how many random mixes of broadcasts and sends to run, instead of a quick number")

func TestNoRankSendsMoreThanFiveCopiesOfABroadcast(t *testing.T) {
	for _, ranks := range []int{6, 23} {
		for _, size := range []int{8, 2 * mib} {
			t.Run(fmt.Sprintf("%d ranks/%d bytes", ranks, size), func(t *testing.T) {
				ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
					run(withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
						count := a.countBytes()
						for i, origin := range []int{0, ranks - 2, 0} {
							require.NoError(t, collective.Barrier(ctx, c))
							before := c.Traffic().Messages
							if c.Rank() == origin {
								require.NoError(t, objgroup.Broadcast(ctx, a.Proxy, (*actor).Bytes, make([]byte, size)))
							}
							require.NoError(t, c.Until(ctx, func() bool { return *count > i }))
							require.LessOrEqual(t, int(c.Traffic().Messages-before), 5)
						}
						return nil
					}))
				})
			})
		}
	}
}

func TestABroadcastPassesARankThatIsOutsideTheLibrary(t *testing.T) {
	const ranks = 10
	for _, size := range []int{8, 2 * mib} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
				for absent := 1; absent < ranks; absent++ {
					var handled atomic.Int64
					ready, reached := ranktest.NewMeeting(ranks), make(chan struct{})
					run(withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
						a.onBytes = func(context.Context, []byte) error {
							if handled.Add(1) == ranks-1 {
								close(reached)
							}
							return nil
						}
						require.NoError(t, ready.Join(ctx, func() {}))
						switch c.Rank() {
						case 0:
							return objgroup.Broadcast(ctx, a.Proxy, (*actor).Bytes, make([]byte, size))
						case absent:
							return ranktest.Await(ctx, reached, fmt.Sprintf("all but rank %d have the broadcast", absent))
						}
						return nil
					}))
					require.EqualValues(t, ranks, handled.Load())
				}
			})
		})
	}
}

// gossip is one of a sender's numbered messages to a group.
type gossip struct {
	Sender, Number, Round int
	Hops                  int // how many more handlers may pass it on
	Fails                 bool
	Body                  []byte
}

// gossiper sends at random, and checks the order of what it gets.
type gossiper struct {
	proxy     objgroup.Proxy[gossiper]
	random    *rand.Rand
	text      []byte // a message's body is the part that starts at its number
	numbered  int
	latest    []int   // by sender
	sent, got [][]int // by round and peer
	wrong     error   // kept here, since some epochs are meant to fail
}

func (g *gossiper) Hear(ctx context.Context, m gossip) error {
	if m.Number <= g.latest[m.Sender] {
		g.wrong = errors.Join(g.wrong, fmt.Errorf("round %d: message %d of rank %d came after %d", m.Round, m.Number, m.Sender, g.latest[m.Sender]))
	}
	if !bytes.HasPrefix(g.text[m.Number:], m.Body) {
		g.wrong = errors.Join(g.wrong, fmt.Errorf("round %d: message %d of rank %d is garbled", m.Round, m.Number, m.Sender))
	}
	g.latest[m.Sender] = m.Number
	g.got[m.Round][m.Sender]++
	switch {
	case m.Fails:
		return errPlanted
	case m.Hops > 0 && g.random.IntN(2*len(g.latest)) == 0:
		return g.tell(ctx, 3, gossip{Round: m.Round, Hops: m.Hops - 1})
	}
	return nil
}

// tell sends some messages like m, each of a random length and by a random call.
func (g *gossiper) tell(ctx context.Context, messages int, m gossip) (err error) {
	ranks := len(g.latest)
	for ; messages > 0 && err == nil; messages-- {
		size := g.random.IntN(100)
		switch odds := g.random.IntN(8 * ranks); {
		case odds == 0:
			size += mib + g.random.IntN(mib/2)
		case odds < 12:
			size += g.random.IntN(200 << 10)
		}
		g.numbered++
		m.Sender, m.Number, m.Body = g.proxy.Comm().Rank(), g.numbered, g.text[g.numbered:][:size]
		to := g.random.Perm(ranks)
		switch g.random.IntN(3) {
		case 0:
			err = objgroup.Broadcast(ctx, g.proxy, (*gossiper).Hear, m)
		case 1:
			to = to[:1+g.random.IntN(ranks/2)]
			err = objgroup.Multicast(ctx, g.proxy, to, (*gossiper).Hear, m)
		default:
			to = to[:1]
			err = objgroup.Send(ctx, g.proxy, to[0], (*gossiper).Hear, m)
		}
		for _, rank := range to {
			g.sent[m.Round][rank]++
		}
	}
	return err
}

// gossipRounds has each kind of epoch before and after each kind of failure.
var gossipRounds = []struct{ local, fails bool }{
	{}, {local: true}, {fails: true}, {}, {fails: true}, {local: true}, {local: true, fails: true}, {}, {local: true},
}

func (g *gossiper) play(t *testing.T, ctx context.Context, c *runtime.Comm, round int) {
	kind := gossipRounds[round]
	culprit := kind.fails && c.Rank() == round%c.Size()
	start := func(ctx context.Context) error {
		m := gossip{Round: round, Hops: 2}
		err := g.tell(ctx, 3, m)
		if err == nil && culprit {
			err = g.tell(ctx, 1, gossip{Round: round, Fails: true})
		}
		return errors.Join(err, g.tell(ctx, 3, m))
	}
	var err error
	if kind.local {
		err = c.LocalEpoch(ctx, start)
		require.NoError(t, c.Epoch(ctx, nothing)) // which serves the other ranks' local epochs
	} else {
		err = c.Epoch(ctx, start)
	}
	require.NoError(t, g.wrong)
	if culprit || kind.fails && !kind.local {
		require.ErrorContains(t, err, errPlanted.Error())
	} else {
		require.NoError(t, err, "round %d", round)
	}
	want := make([]int, c.Size())
	require.NoError(t, collective.Alltoall(ctx, c, want, g.sent[round]))
	if !kind.fails {
		require.Equal(t, want, g.got[round], "the messages of round %d, by sender", round)
	}
}

func TestBroadcastsKeepTheirOrderAmongASendersOtherMessages(t *testing.T) {
	text := make([]byte, 2*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // which never fails
	count := *seeds
	if count == 0 {
		count = ranktest.Scale(6, 2)
	}
	for seed := range count {
		ranks := 6 + seed*17%18
		t.Run(fmt.Sprintf("seed %d on %d ranks", seed, ranks), func(t *testing.T) {
			main := func(ctx context.Context, world *runtime.Comm) error {
				g := &gossiper{random: rand.New(rand.NewPCG(uint64(seed), uint64(world.Rank()))), text: text, latest: make([]int, ranks)}
				for range gossipRounds {
					g.sent, g.got = append(g.sent, make([]int, ranks)), append(g.got, make([]int, ranks))
				}
				c, err := world.Split(ctx, 0, g.random.IntN(1+seed%2*ranks)) // odd seeds shuffle the ranks
				require.NoError(t, err)
				g.proxy, err = objgroup.New(ctx, c, "gossipers", g)
				require.NoError(t, err)
				for round := range gossipRounds {
					g.play(t, ctx, c, round)
				}
				return nil
			}
			if seed%3 == 0 {
				ranktest.Run(t, ranks, main)
				return
			}
			hosts := upTo(ranks)
			for rank := range hosts {
				hosts[rank] %= 2 + seed%5
			}
			ranktest.RunOnHosts(t, hosts, main)
		})
	}
}
