package bench_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/collective/schedule"
)

// wrapper runs recursive doubling under another name, where it has a schedule at all.
type wrapper struct {
	name string
	has  func(schedule.Params) bool
}

func (w *wrapper) Name() string { return w.name }

func (w *wrapper) Schedule(p schedule.Params) (schedule.Schedule, error) {
	if w.has != nil && !w.has(p) {
		return schedule.Schedule{}, schedule.ErrUnsupported
	}
	return schedule.RecursiveDoubling.Schedule(p)
}

// striped has two parameters, of which one matters.
type striped struct{ k, s int }

func (a striped) Name() string { return fmt.Sprintf("radix(k=%d,s=%d)", a.k, a.s) }

func (a striped) Schedule(p schedule.Params) (schedule.Schedule, error) {
	return schedule.Radix(a.k).Schedule(p)
}

func (a striped) With(parameter string, value int) (schedule.Algorithm, error) {
	if parameter == "k" {
		return striped{value, a.s}, nil
	}
	return striped{a.k, value}, nil
}

// pairwise only exchanges with a neighbour.
type pairwise struct{}

func (pairwise) Name() string { return "pairwise" }

func (pairwise) Schedule(p schedule.Params) (schedule.Schedule, error) {
	return schedule.Schedule{Steps: []schedule.Step{
		{Action: schedule.Send, Peer: p.Rank ^ 1, Count: p.Count},
		{Action: schedule.RecvRight, Peer: p.Rank ^ 1, Count: p.Count, To: schedule.Place{Buffer: schedule.Dst}},
	}}, nil
}

// saved runs a command that knows the algorithms, and returns its output and result file.
func saved(t *testing.T, line string, algorithms ...schedule.Algorithm) (out, path string, f *result.File) {
	t.Helper()
	var text strings.Builder
	path = filepath.Join(t.TempDir(), "saved.json")
	require.NoError(t, execute(t.Context(), &text, append(strings.Fields(line), "--json", path), algorithms...), line)
	f, err := result.Load(path)
	require.NoError(t, err)
	return text.String(), path, f
}

func TestAWrongAlgorithmIsRefusedByBenchAndModel(t *testing.T) {
	for _, line := range []string{"bench allreduce -e 8 --ranks 4", "model allreduce --ranks 4", "model allreduce --ranks 1024 --sizes 8"} {
		err := execute(t.Context(), new(strings.Builder), strings.Fields(line+" --algo ring,pairwise"), pairwise{})
		assert.ErrorContains(t, err, "is faulty", line)
	}
}

func TestAnAlgorithmSitsOutWhereItHasNoSchedule(t *testing.T) {
	choosy := &wrapper{"choosy", func(p schedule.Params) bool { return p.Size == 4 && p.Count == 16 }}
	for _, command := range []string{"bench allreduce --place out" + once, "model allreduce"} {
		line := command + " --ranks 4 --sizes 8,64,1K --algo choosy"
		out, _, f := saved(t, line+",ring", choosy)
		var ran []string
		for _, p := range f.Points {
			ran = append(ran, fmt.Sprint(p.Contender, " ", p.Bytes))
		}
		assert.Equal(t, []string{"ring 8", "choosy 64", "ring 64", "ring 1024"}, ran)
		assert.Regexp(t, `choosy (is not timed where it has no schedule|sits out 8 B, 1 KiB)`, out)

		_, _, f = saved(t, line, choosy)
		assert.Len(t, f.Points, 1)
		assert.ErrorContains(t, execute(t.Context(), new(strings.Builder), strings.Fields(line+" --ranks 3"), choosy), "no schedule")
	}
}

func TestBenchAndModelSendTheSameMessages(t *testing.T) {
	const race = " allreduce --ranks 3 --sizes 24,600K --algo mine,recursive-doubling,ring,double-tree -d "
	for _, datatype := range []string{"float", "half"} {
		_, _, measured := saved(t, "bench --place out"+once+race+datatype, &wrapper{name: "mine"})
		_, _, modelled := saved(t, "model"+race+datatype, &wrapper{name: "mine"})
		require.Len(t, modelled.Points, 8)
		for i, p := range measured.Points {
			assert.Equal(t, [][]int64{p.Messages, p.Sent}, [][]int64{modelled.Points[i].Messages, modelled.Points[i].Sent}, "%s, %d", p.Contender, p.Bytes)
		}
		assert.Equal(t, measured.Points[5].Messages, measured.Points[4].Messages)
	}
}

func TestNamesWithSlashesAndParameters(t *testing.T) {
	own := []schedule.Algorithm{&wrapper{name: "swing/bw"}, striped{4, 1}}
	const race = " allreduce --ranks 4 --sizes 8,4K --algo swing/bw,radix(k=4,s=2),radix(k=4) --algo tree+swing/bw"
	_, path, f := saved(t, "bench --place out --via slice,handler"+once+race, own...)
	names := []string{"swing/bw", "radix(k=4,s=2)", "radix(k=4)", "tree+swing/bw"}
	assert.Equal(t, names, result.Contenders(f.Points)[:4])

	out, _, f := saved(t, "model"+race+" --fit "+path, own...)
	assert.Equal(t, names, result.Contenders(f.Points))
	assert.Contains(t, out, "over 16 points")

	out, _, _ = saved(t, "model allreduce --sizes 8 --fit "+path)
	assert.Contains(t, out, "over 4 points")
	assert.Contains(t, out, "left out: 4 of the unknown algorithm radix(k=4,s=2), 4 of the unknown algorithm swing/bw")
}

func TestAllHasHierarchiesWhereThereAreHosts(t *testing.T) {
	contenders := func(flags string) []string {
		_, _, f := saved(t, "model allreduce --algo all --ranks 8 --sizes 8 "+flags, &wrapper{name: "mine"})
		return result.Contenders(f.Points)
	}
	assert.Subset(t, contenders("--ranks-per-host 4"), []string{"mine", "radix(k=4)", "direct+rabenseifner", "tree+mine", "direct+mine"})
	assert.NotContains(t, strings.Join(contenders("--ranks-per-host 4"), " "), "switch")
	assert.NotContains(t, strings.Join(contenders("--ranks-per-host 1"), " "), "+")
	assert.Subset(t, contenders("--ranks-per-host 4 --switch-bandwidth 10"), []string{"switch", "direct+switch"})
}

func TestModelFlagsDescribeTheNetwork(t *testing.T) {
	const free = "model allreduce --algo recursive-doubling --ranks 16 --sizes 8 --call 0 --compute inf --net-bandwidth inf --net-gap 0 --net-latency 1 "
	for flags, want := range map[string]float64{
		"--ranks-per-host 1 --net-overhead 0.5":     4 * 2,
		"--torus 4x4 --hop-latency 10":              4 + 6*10,
		"--fat-tree 4,2 --taper 2 --hop-latency 10": 4 + 6*10,
		"--ranks-per-host 1 --late 3=50":            50 + 4,
	} {
		out, _, f := saved(t, free+flags)
		assert.Equal(t, want, f.Points[0].Micros, flags)
		assert.NotContains(t, out, "no effect")
	}
	const withSwitch = "model allreduce --sizes 8 --ranks 8 --ranks-per-host 2 --switch-bandwidth 50"
	assert.Contains(t, succeed(t, withSwitch), "no effect of --switch-bandwidth")
	for _, algorithm := range []string{"switch", "all"} {
		assert.NotContains(t, succeed(t, withSwitch+" --algo "+algorithm), "no effect")
	}
	assert.Contains(t, succeed(t, "model allreduce --sizes 8 --net-latency 5"), "no effect of --net-latency: all ranks are on one host")
	for flags, want := range map[string]string{
		"--torus 4x4":              "64 hosts do not fit in a torus of 16",
		"--torus 4,4":              "as in 16x16",
		"--torus 8x8 --fat-tree 4": "not both",
		"--taper 2":                "--taper has 1 levels, and --fat-tree 0",
		"--ports 0":                "--ports is 0",
		"--late 3":                 "as in 3=50",
		"--late 64=1":              "late rank 64 is not among the 64 ranks",
		"--algo radix(k=-4)":       "at least 2",
		"--algo radix(k=4,ring":    "closing parenthesis",
		"--algo auto":              "not the automatic choice",
	} {
		_, err := tutti(t, "model allreduce --sizes 8 "+flags)
		assert.ErrorContains(t, err, want, flags)
	}
}

func TestFitTakesTheFastestForALibraryThatNamesNoAlgorithm(t *testing.T) {
	const question = "model allreduce --ranks 16 --ranks-per-host 1 --sizes 8,1K,64K,1M,16M"
	_, path, f := saved(t, question+" --net-latency 7 --net-bandwidth 2.5 --compute 4 --whole")
	var fastest []result.Point
	for _, field := range result.Group(f.Points, func(p result.Point) int { return p.Bytes }) {
		best := field[0]
		for _, p := range field {
			if p.Micros < best.Micros {
				best = p
			}
		}
		best.Contender, best.Algorithm, best.Speedup = "mpi", "", nil
		fastest = append(fastest, best)
	}
	f.Start, f.Points = result.Imported, fastest
	require.NoError(t, result.SaveJSON(path, f))
	out := succeed(t, question+" --fit", path)
	assert.Regexp(t, `--net-latency 7(\.0\d)? .* --net-bandwidth 2.5 --compute 4 --whole`, out)
	assert.Contains(t, out, "5 points on 16 ranks; it names no algorithm, so each point is taken for the fastest of recursive-doubling, rab")
}
