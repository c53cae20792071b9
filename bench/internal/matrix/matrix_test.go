package matrix

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/result"
)

func TestWriteFillsOnlyWhatLiesBetweenTheMarkers(t *testing.T) {
	dir := t.TempDir()
	m := &Matrix{Results: dir, Repeats: 3, Libraries: []Library{{Name: "one"}, {Name: "two"}, {Name: "unmeasured"}}}
	store(t, filepath.Join(dir, "ranks-4.one.json"), true, 8, 2)
	store(t, filepath.Join(dir, "ranks-4.one~2.json"), true, 1, 1)
	store(t, filepath.Join(dir, "ranks-4.one~3.json"), true, 9, 4)
	store(t, filepath.Join(dir, "ranks-4.two.json"), true, 0.5, 2)
	store(t, filepath.Join(dir, "ranks-8.one.json"), false, 1, 1)
	path := filepath.Join(dir, "page.md")
	require.NoError(t, os.WriteFile(path, []byte("head\n"+beginMarker+"\nstale\n"+endMarker+"\ntail\n"), 0o600))

	var texts []string
	for range 2 {
		page, err := OpenPage(path)
		require.NoError(t, err)
		require.NoError(t, m.Write(page))
		text, _ := os.ReadFile(path)
		texts = append(texts, string(text))
	}
	assert.Equal(t, texts[0], texts[1])
	assert.Regexp(t, `(?s)^head\n.*\ntail\n$`, texts[0])
	assert.Contains(t, texts[0], "| row | one | two |\n| --- | --- | --- |\n"+
		"| `ranks-4`: over mpi | **4.00x** (1.00x), 2.00x at 16 B | **1.00x** (1.00x), 0.50x at 8 B |\n")
	assert.Contains(t, texts[0], "| yardstick | tutti | it, over one | it, over two |\n| --- | --- | --- | --- |\n"+
		"| `ranks-4`: over link | **0.50x** (0.50x), 0.50x at 8 B | 8.00x | 2.00x |\n")
	assert.Contains(t, texts[0], "`mpirun -n 4 tutti bench allreduce --vs mpi")
	assert.NotRegexp(t, "stale|ranks-8", texts[0])
	assert.FileExists(t, filepath.Join(dir, "img", "speedup-ranks.svg"))
}

func store(t *testing.T, path string, complete bool, speedups ...float64) {
	f := result.File{Complete: complete, Ranks: 4, Hosts: 1}
	for i, ratio := range speedups {
		f.Points = append(f.Points, result.Point{
			Case: result.Case{Subject: "allreduce"}, Bytes: 8 << i, Contender: "tutti",
			Micros: 1, Low: 1, High: 1, Speedup: map[string]float64{"mpi": ratio, "link": 0.5},
		}, result.Point{Case: result.Case{Subject: "allreduce"}, Bytes: 8 << i, Contender: "link", Rival: true, Micros: 0.5, Low: 0.5, High: 0.5})
	}
	require.NoError(t, f.SaveJSON(path))
}

func TestRunLaunchesOnlyWhatIsMissing(t *testing.T) {
	dir := t.TempDir()
	// Each launch fails, which shows that it was tried.
	m := &Matrix{
		Results: dir, Libraries: []Library{{"lib", []string{filepath.Join(dir, "absent")}}},
		Only: regexp.MustCompile("^ranks-"), Timeout: time.Minute, Log: io.Discard,
	}
	store(t, filepath.Join(dir, "ranks-3.lib.json"), true, 1)
	store(t, filepath.Join(dir, "ranks-4.lib.json"), false, 1)
	tried := func() []string {
		return regexp.MustCompile(`(?m)^\S+\.lib`).FindAllString(m.Run(t.Context()).Error(), -1)
	}
	assert.Equal(t, []string{"ranks-4.lib", "ranks-8.lib"}, tried())
	m.Repeats = 2
	assert.Len(t, tried(), 5)
	m.Repeats, m.Fresh = 1, true
	assert.Equal(t, []string{"ranks-3.lib", "ranks-4.lib", "ranks-8.lib"}, tried())
}

func TestLaunchesHaveTheirOwnFiles(t *testing.T) {
	m := &Matrix{Libraries: []Library{{Name: "lib"}}, Only: regexp.MustCompile("")}
	var names []string
	for _, l := range m.chosen() {
		names = append(names, strings.ToLower(l.name()))
	}
	slices.Sort(names)
	assert.Len(t, slices.Compact(names), len(m.chosen()))
}
