package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/kernel"
)

// placed is the automatic choice as an algorithm. Each rank chooses for itself.
type placed struct {
	team   *team.Team
	places []machine.Place
	spec   Spec
}

func (placed) Name() string { return "placed" }

func (a placed) Schedule(p schedule.Params) (schedule.Schedule, error) {
	m := machine.Machine{CoreCache: 512 << 10, Link: machine.UsualLink}
	pl := NewPlanner(a.team, p.Rank, &m, Choice{})
	program, err := pl.Compile(&a.spec, Counts{}, false)
	if err != nil {
		return schedule.Schedule{}, err
	}
	plain := builtin[slices.IndexFunc(builtin, func(b schedule.Algorithm) bool { return b.Name() == program.Algorithm })]
	m.Places = a.places
	algorithm, seats := pl.nearby(&a.spec, program, plain)
	return seats.schedule(algorithm, p)
}

func (a placed) check(t *testing.T) schedule.Report {
	p := schedule.Params{Collective: a.spec.Collective, Size: a.team.Size(), Root: a.spec.Root, Count: a.spec.Count, ElemSize: 4}
	if a.team.HostCount() > 1 {
		p.Hosts = a.team.Hosts()
	}
	report, err := schedule.Check(a, p)
	require.NoError(t, err, "%+v on %v", a.spec, a.places)
	return report
}

func (a placed) unbound() placed {
	a.places = nil
	return a
}

// bound places ranks on sockets of 64 cores.
func bound(ranks, toACache int, core func(rank int) int) (places []machine.Place) {
	for rank := range ranks {
		socket := uint16(1 + core(rank)/64)
		places = append(places, machine.Place{Socket: socket, Node: socket, Cache: uint16(1 + core(rank)/toACache)})
	}
	return places
}

func inOrder(rank int) int { return rank }

func acrossSockets(rank int) int { return rank/2 + rank%2*64 }

func TestPlacesChangeNoTreeThatCanShow(t *testing.T) {
	random, changed := rand.New(rand.NewPCG(5, 6)), map[bool]int{}
	for range 300 {
		hosts, most := make([]int, []int{2 + random.IntN(23), 12, 20, 24}[random.IntN(4)]), max(random.IntN(5)-1, 1)
		for rank := range hosts {
			hosts[rank] = random.IntN(most)
		}
		cores := random.Perm(len(hosts))
		binding := []func(int) int{inOrder, inOrder, acrossSockets, func(rank int) int { return cores[rank] }}[random.IntN(4)]
		a := placed{team.World(hosts), bound(len(hosts), []int{4, 6, 8}[random.IntN(3)], binding), Spec{
			Collective: []schedule.Collective{schedule.Allreduce, schedule.Allreduce, schedule.Reduce, schedule.Broadcast, schedule.Barrier}[random.IntN(5)],
			Op:         []kernel.Op{kernel.Sum, kernel.Min, Custom}[random.IntN(3)],
			Type:       []*element.Layout{element.Of[float32](), element.Of[int32]()}[random.IntN(2)],
			Count:      []int{3, 2000, 50_001, 50_001}[random.IntN(4)],
		}}
		if random.IntN(4) == 0 {
			a.team = a.team.Sub(random.Perm(len(hosts))[random.IntN(2):])
		}
		if a.spec.Collective.Rooted() {
			a.spec.Root = random.IntN(a.team.Size())
		} else if a.spec.Collective == schedule.Barrier {
			a.spec.Count = 0
		}
		got, plain := a.check(t), a.unbound().check(t)
		shows := a.spec.Collective.Reduces() && (a.spec.Op == Custom || a.spec.Type == element.Of[float32]())
		if root := a.spec.Root; shows {
			require.NotEmpty(t, got.Ranks[root].Tree)
			require.Equal(t, plain.Ranks[root].Tree, got.Ranks[root].Tree, "%+v on %v", a.spec, a.places)
			require.Equal(t, []any{"", plain.RankOrder}, []any{got.Divergence, got.RankOrder})
		}
		if !assert.ObjectsAreEqual(got.Ranks, plain.Ranks) {
			changed[shows]++
		}
	}
	require.True(t, changed[true] >= 5 && changed[false] >= 50, "%v", changed)
}

// crossings counts the vectors that pass between caches and between sockets.
func crossings(r schedule.Report, places []machine.Place, count int) string {
	var caches, sockets float64
	for rank, own := range r.Ranks {
		for _, s := range own.Steps {
			if s.Action == schedule.Send && places[s.Peer].Cache != places[rank].Cache {
				caches += float64(s.Count)
			}
			if s.Action == schedule.Send && places[s.Peer].Socket != places[rank].Socket {
				sockets += float64(s.Count)
			}
		}
	}
	return fmt.Sprintf("%.0f, %.0f", caches/float64(count), sockets/float64(count))
}

func TestGroupsKeepTrafficWithinCachesAndSockets(t *testing.T) {
	const ranks, long = 128, 1 << 18
	floats, ints := Spec{Op: kernel.Sum, Type: element.Of[float32](), Count: long}, Spec{Op: kernel.Sum, Type: element.Of[int32](), Count: long}
	for name, c := range map[string]struct {
		core          func(rank int) int
		spec          Spec
		without, with string
	}{
		"floats in order":         {inOrder, floats, "240, 128", "30, 2"},
		"floats across sockets":   {acrossSockets, floats, "240, 128", "240, 128"}, // the tree's first pairs span them
		"integers across sockets": {acrossSockets, ints, "240, 128", "30, 2"},
		"broadcast":               {acrossSockets, Spec{Collective: schedule.Broadcast, Type: ints.Type, Count: long, Root: 5}, "71, 64", "15, 1"},
	} {
		a := placed{team.World(make([]int, ranks)), bound(ranks, 8, c.core), c.spec}
		assert.Equal(t, c.without, crossings(a.unbound().check(t), a.places, long), name)
		assert.Equal(t, c.with, crossings(a.check(t), a.places, long), name)
	}
}
