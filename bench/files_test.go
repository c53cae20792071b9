package bench_test

import (
	"encoding/xml"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/tuning"
)

// edited saves a copy of the sample with each point changed.
func edited(t *testing.T, name string, edit func(p *result.Point)) string {
	f, err := result.Load(sample)
	require.NoError(t, err)
	for i := range f.Points {
		edit(&f.Points[i])
	}
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, f.SaveJSON(path))
	return path
}

// words returns the text in an SVG file, which must be well formed.
func words(t *testing.T, path string) []string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var svg struct {
		Text []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	return svg.Text
}

func TestPlot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plot.SVG")
	marked := edited(t, "marked.json", func(p *result.Point) { p.Contender = "<b>&" + p.Contender })
	succeed(t, "plot "+sample, marked, "-o", path)
	assert.Subset(t, words(t, path), []string{"result-v1: mpi", "marked: <b>&mpi", "allreduce float sum, 2 ranks"})
	succeed(t, "plot --metric speedup "+sample, "-o", path)
	assert.Contains(t, words(t, path), "rabenseifner over mpi")

	path = filepath.Join(t.TempDir(), "plot.png")
	succeed(t, "plot --metric bandwidth "+sample, "-o", path)
	picture, err := os.Open(path)
	require.NoError(t, err)
	defer picture.Close()
	_, err = png.Decode(picture)
	assert.NoError(t, err)
}

func TestCompareMarksRegressions(t *testing.T) {
	assert.NotContains(t, succeed(t, "compare "+sample+" "+sample), "REGRESSION")
	slower := edited(t, "slower.json", func(p *result.Point) {
		if p.Contender == "rabenseifner" && p.Bytes == 8 {
			p.Speedup["mpi"] /= 10
		}
	})
	out, err := tutti(t, "compare "+sample, slower)
	assert.ErrorContains(t, err, "1 of ")
	assert.Regexp(t, `rabenseifner +8 B .* \+900% +ratio to mpi +REGRESSION`, out)
}

func TestModelUsesTheGivenParameters(t *testing.T) {
	// Four rounds of one latency each, with everything else free.
	out := succeed(t, "model allreduce --algo recursive-doubling --ranks 16 --sizes 8 --call 0 --latency 5 --bandwidth inf --compute inf")
	assert.Regexp(t, `8 B +20\.00\n`, out)
	assert.Contains(t, out, "error unknown")
}

func TestModelStatesItsError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.json")
	out := succeed(t, "model allreduce --ranks 64 --ranks-per-host 8 --sizes 8,1M --fit "+sample, "--json", path)
	assert.Regexp(t, `fitted to result-v1: error \d+% in the median and \d+% at worst, over 8 points on 2 ranks`, out)
	assert.Contains(t, out, "net-latency, net-overhead, net-gap, net-bandwidth\n")
	f, err := result.Load(path)
	require.NoError(t, err)
	assert.Equal(t, []int{64, 8, 8}, []int{f.Ranks, f.Hosts, len(f.Points)})
	_, err = tutti(t, "model allreduce --fit", path)
	assert.ErrorContains(t, err, "predictions, not measurements")
}

func TestExplain(t *testing.T) {
	assert.Contains(t, succeed(t, "explain allreduce --algo Rabenseifner --ranks 2 --count 8"), "send(1, src[4:8])")
	path := filepath.Join(t.TempDir(), "ring.svg")
	succeed(t, "explain allgather --algo ring", "--out", path)
	assert.Contains(t, strings.Join(words(t, path), " "), "ring")
}

func TestTuneReplacesOnlyWhatItMeasured(t *testing.T) {
	other := tuning.Entry{Collective: "allreduce", Ranks: 64, Hosts: 1, MaxBytes: 8, Algorithm: "direct"}
	stale := tuning.Entry{Collective: "allreduce", Ranks: 3, Hosts: 1, MaxBytes: 1 << 30, Algorithm: "direct"}
	table, err := tuning.New([]tuning.Entry{other, stale})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "tuning.json")
	require.NoError(t, table.Save(path))

	out := succeed(t, "tune --ranks 3 --sizes 24,3K"+once, "-o", path)
	assert.Contains(t, out, "allreduce on 3 ranks: ")
	assert.Contains(t, out, "alltoall on 3 ranks: ")
	table, err = tuning.Load(path)
	require.NoError(t, err)
	assert.Contains(t, table.Entries(), other)
	assert.NotContains(t, table.Entries(), stale)
}

func TestTuneFillsAnEmptyFileAndKeepsAForeignOne(t *testing.T) {
	const line = "tune allreduce --ranks 2 --sizes 24" + once
	empty, foreign := written(t, "empty.json", ""), written(t, "notes.json", "my notes")
	succeed(t, line, "-o", empty)
	_, err := tuning.Load(empty)
	require.NoError(t, err)
	_, err = tutti(t, line, "-o", foreign)
	assert.ErrorContains(t, err, "not UTF-8 JSON")
	assert.Equal(t, "my notes", contents(t, foreign))
}
