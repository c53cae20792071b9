package plan

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/kernel"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

func TestReadLogFindsWhatAPlainSearchDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log readLog
	for i := range 10 * readGroup {
		log.add(spanOf(schedule.Place{Buffer: schedule.Buffer(i / 300 % 3), Offset: 4*i + random.IntN(9)}, random.IntN(9)))
		written := spanOf(schedule.Place{Buffer: schedule.Buffer(random.IntN(3)), Offset: random.IntN(4*i + 1)}, random.IntN(9))
		least := random.IntN(i/2 + 1)
		want := least
		for j, read := range log.reads {
			if read.meets(written) {
				want = max(want, j+1)
			}
		}
		require.Equal(t, want, log.through(written, least), "after read %d", i)
	}
}

func compile(hosts []int, rank int, m machine.Machine, s Spec) (*Program, error) {
	return NewPlanner(team.World(hosts), rank, &m, Choice{}).Compile(&s, Counts{}, false)
}

func TestTheChoiceDoesNotDependOnTheRank(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		hosts, most := make([]int, 1+random.IntN(14)), 1+random.IntN(4)
		for rank := range hosts {
			hosts[rank] = random.IntN(most)
		}
		s := Spec{
			Collective: schedule.Collective(random.IntN(int(schedule.Alltoall) + 1)), Op: []kernel.Op{kernel.Sum, kernel.Avg, Custom}[random.IntN(3)],
			Count: random.IntN(1 << random.IntN(22)), Type: element.Of[float32](), Rare: random.IntN(4) == 0,
		}
		if s.Collective.Rooted() {
			s.Root = random.IntN(len(hosts))
		} else if s.Collective == schedule.Barrier {
			s.Count, s.Type = 0, nil
		}
		m := machine.Machine{AnyCrowded: random.IntN(2) == 0, CoreCache: 256 << 10 << random.IntN(4)}
		choices := map[string]bool{}
		for rank := range hosts {
			m.Crowding, m.SharedCache = 1+random.IntN(3), 1<<random.IntN(26) // these differ between machines
			p, err := compile(hosts, rank, m, s)
			require.NoError(t, err, "%+v on %v", s, hosts)
			choices[fmt.Sprint(p.Algorithm, p.Whole.Count, p.Last.Count, p.Frame, p.Text.Hash)] = true
		}
		require.Len(t, choices, 1, "%+v on %v", s, hosts)
	}
}

func TestCompactionKeepsAllOfBrucksCopies(t *testing.T) {
	params := schedule.Params{Collective: schedule.Alltoall, Rank: 77, Size: 300, Count: 2, ElemSize: 8}
	s, err := schedule.Bruck.Schedule(params)
	require.NoError(t, err)
	pl := arrange(s.Steps, params, false)

	var unfolded []schedule.Step
	sends := pl.Sends
	for i := 0; i <= len(pl.Steps); i++ {
		for ; len(sends) > 0 && sends[0].After == i; sends = sends[1:] {
			unfolded = append(unfolded, sends[0].Step)
		}
		if i == len(pl.Steps) {
			break
		}
		step := pl.Steps[i].Step
		unfolded = append(unfolded, step)
		for _, c := range pl.Steps[i].More {
			step.From, step.To = c.Places()
			unfolded = append(unfolded, step)
		}
	}
	require.Equal(t, s.Steps, unfolded)
	require.Less(t, len(pl.Steps), len(s.Steps)/4)
}

func TestBadCallsAreRefused(t *testing.T) {
	for says, s := range map[string]Spec{
		"root 3 is out of range": {Collective: schedule.Broadcast, Root: 3, Type: element.Of[int]()},
		"contains pointers":      {Collective: schedule.Broadcast, Type: element.Of[string]()},
		"the zero Op":            {Type: element.Of[int]()},
		"cannot use bruck":       {Op: kernel.Sum, Type: element.Of[int](), Algorithm: schedule.Bruck},
		"in rank order":          {Op: Custom, Count: 9, Type: element.Of[int](), Algorithm: schedule.Ring},
	} {
		_, err := compile(make([]int, 3), 0, machine.Unsurveyed, s)
		require.ErrorContains(t, err, says)
	}
}

func TestArrangedPlansMatchTheirTranscript(t *testing.T) {
	var got strings.Builder
	for _, s := range []Spec{
		{Collective: schedule.Allreduce, Algorithm: schedule.Ring},
		{Collective: schedule.Allreduce, Algorithm: schedule.RecursiveDoubling},
		{Collective: schedule.Broadcast, Algorithm: schedule.Direct, Root: 1},
		{Collective: schedule.Alltoall, Algorithm: schedule.Direct},
	} {
		s.Op, s.Count, s.Type = kernel.Sum, 8, element.Of[int32]()
		p, err := compile(make([]int, 4), 1, machine.Unsurveyed, s)
		require.NoError(t, err)
		pl := p.Whole
		fmt.Fprintf(&got, "# %v on rank 1 of 4: work %d, outflows %v, turns over %v\n", p.Signature, pl.Work, pl.Outflows, pl.TurnsOver)
		for i := range pl.Sends {
			send := &pl.Sends[i]
			fmt.Fprintf(&got, "send %d, after %d steps: %v; fan %d, overwritten %v, in place %v\n",
				i, send.After, send.Step, send.Fan, pl.Overwrites(send, false), pl.Overwrites(send, true))
		}
		for i, step := range pl.Steps {
			fmt.Fprintf(&got, "step %d, after %d sends: %v; relay %d\n", i, step.After, step.Step, step.Relay)
		}
	}
	path := filepath.Join("testdata", "arranged.txt")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, strings.ReplaceAll(string(want), "\r\n", "\n"), got.String(), "if intended, run go test -update")
}

type renamed struct{ schedule.Algorithm }

func (renamed) Name() string { return "renamed" }

func TestSegmentsFollowTheStepsAndNotTheName(t *testing.T) {
	segment := func(hosts []int, c schedule.Collective, a schedule.Algorithm) int {
		s := Spec{Collective: c, Op: kernel.Sum, Count: 1 << 20, Type: element.Of[int32](), Algorithm: a}
		p, err := compile(hosts, 1, machine.Unsurveyed, s)
		require.NoError(t, err)
		return p.Whole.Count * 4
	}
	oneHost, twoHosts := make([]int, 6), []int{0, 0, 0, 1, 1, 1}
	for a, want := range map[schedule.Algorithm][2]int{
		schedule.RecursiveDoubling: {32 << 10, 512 << 10}, schedule.Tree: {32 << 10, 512 << 10}, crowdedLeaders: {32 << 10, 512 << 10},
		schedule.Rabenseifner: {192 << 10, 1 << 20}, schedule.Direct: {192 << 10, 1 << 20}, sharesOfTwo: {192 << 10, 1 << 20},
	} {
		for _, c := range []schedule.Collective{schedule.Allreduce, schedule.Reduce} {
			require.Equal(t, want, [2]int{segment(oneHost, c, a), segment(twoHosts, c, a)}, "%v %v", a, c)
			require.Equal(t, want, [2]int{segment(oneHost, c, renamed{a}), segment(twoHosts, c, renamed{a})}, "%v %v", a, c)
		}
	}
}

// forgetful leaves out every receive's own operand.
type forgetful struct{ renamed }

func (a forgetful) Schedule(p schedule.Params) (schedule.Schedule, error) {
	s, err := a.renamed.Schedule(p)
	for i, step := range s.Steps {
		if step.Action != schedule.Send {
			s.Steps[i].Action = schedule.Recv
		}
	}
	return s, err
}

func TestAHierarchyOfAProgramsAlgorithmIsProved(t *testing.T) {
	a := schedule.Hierarchical(schedule.Tree, forgetful{renamed{schedule.RecursiveDoubling}})
	_, err := compile([]int{0, 0, 1, 1}, 1, machine.Unsurveyed, Spec{Op: kernel.Sum, Count: 1, Type: element.Of[int](), Algorithm: a})
	require.ErrorContains(t, err, "tree+renamed is faulty")
}
