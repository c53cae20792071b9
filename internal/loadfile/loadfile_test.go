package loadfile

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/balance"
)

var update = flag.Bool("update", false, "rewrite the sample")

var sample = []string{"testdata/sample.0.json", "testdata/sample.1.json", "testdata/sample.2.json"}

func contents(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func compress(t testing.TB, text string) string {
	var out bytes.Buffer
	w := brotli.NewWriterLevel(&out, 1)
	_, err := w.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

// store writes a file for each rank.
func store(t *testing.T, texts ...string) (paths []string) {
	folder := t.TempDir()
	for rank, text := range texts {
		paths = append(paths, filepath.Join(folder, fmt.Sprintf("data.%d.json", rank)))
		require.NoError(t, os.WriteFile(paths[rank], []byte(text), 0o666))
	}
	return paths
}

func TestWriterWritesTheSample(t *testing.T) {
	folder := t.TempDir()
	if *update {
		folder = "testdata"
	}
	a, b, c := Task{ID: 1, Time: 2}, Task{ID: math.MaxUint64, Home: 2, Time: 1.5}, Task{ID: 3, Home: 1, Time: 1e-7, Pinned: true}
	d := Task{ID: 4, Time: 2}
	for rank, phases := range [][]Phase{
		{{0, []Task{a, b, d}, []Edge{{a, b, 4096, 2}, {b, c, 8, 1}}}, {1, []Task{a}, nil}},
		{{0, []Task{c}, nil}, {1, []Task{c, b}, nil}},
		{{0, nil, nil}, {1, []Task{d}, nil}},
	} {
		w := NewWriter(filepath.Join(folder, "sample"), rank, []int{0, 0, 1})
		for _, p := range phases {
			require.NoError(t, w.Append(Phase{ID: 9, Tasks: []Task{a, b, c, d}}))
			w.Undo()
			require.NoError(t, w.Append(p))
		}
		assert.Equal(t, contents(t, sample[rank]), contents(t, filepath.Join(folder, filepath.Base(sample[rank]))))
	}
}

func TestSampleReadsHoweverItWasSaved(t *testing.T) {
	want := Recording{Phases: []int{0, 1}, Problem: balance.Problem{
		Ranks: 3, Hosts: []int{0, 0, 1},
		Tasks: []balance.Task{{Load: 2}, {Load: 1.5}, {Load: 2}, {Load: 1e-7, Rank: 1, Pinned: true}},
		Edges: []balance.Edge{{From: 0, To: 1, Bytes: 4096, Messages: 2}, {From: 1, To: 3, Bytes: 8, Messages: 1}},
	}}
	edited := "\ufeff\r\n" + strings.ReplaceAll(contents(t, sample[1]), "\n", "\r\n\r\n")
	for _, paths := range [][]string{sample, store(t, contents(t, sample[2]), compress(t, contents(t, sample[0])), edited)} {
		got, err := Read(paths, First)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestWhatOnlyVTWrites(t *testing.T) {
	paths := store(t, `{"phases":[{"communications":[
		{"from":{"type":"object","seq_id":1,"collection_id":7},"to":{"type":"object","seq_id":1,"collection_id":8},"bytes":5.0,"messages":1},
		{"from":{"type":"node","id":1},"to":{"type":"object","id":1},"bytes":6.0,"messages":1}],
		"id":3,"lb_iterations":[{"id":0,"tasks":[]}],
		"tasks":[{"entity":{"seq_id":1,"collection_id":7,"migratable":true},"time":1.0,"subphases":[{"id":0,"time":1.0}]}]},
		{"id":8,"tasks":[]}],
		"metadata":{"phases":{"identical_to_previous":{"list":[4],"range":[[5,6]]}}}}`,
		`{"phases":[{"id":6,"tasks":[{"entity":{"id":1},"time":2.0},{"entity":{"seq_id":1,"collection_id":8},"time":3.0}]}]}`)
	got, err := Read(paths, 6)
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 5}, got.Problem.Loads(nil))
	assert.Equal(t, []balance.Edge{{From: 0, To: 2, Bytes: 5, Messages: 1}}, got.Problem.Edges)
	_, err = Read(paths, 7)
	assert.ErrorContains(t, err, "data.0.json has no phase 7; it has 3, 8")
}

func TestRanksAreChecked(t *testing.T) {
	const empty = `{"phases":[{"id":0}]}`
	for says, paths := range map[string][]string{
		"rank 0 is missing: testdata/sample.0.json": sample[1:],
		"rank 1 is missing: testdata/sample.1.json": {sample[0], sample[2]},
		"rank 2 is missing: testdata/sample.2.json": sample[:2],
		"are both of rank 0":                        {sample[0], sample[0]},
		"data.3.json is from another":               append(store(t, empty, empty, empty, empty)[3:], sample...),
		"absent.0.json":                             {"absent.0.json"},
	} {
		_, err := Read(paths, First)
		assert.ErrorContains(t, err, says)
	}
}

func TestVTsLastRankIsMissed(t *testing.T) {
	for _, text := range []string{
		`{"phases":[{"id":0,"tasks":[{"entity":{"id":1,"home":1},"time":1}]}]}`,
		`{"phases":[{"id":0,"communications":[{"from":{"id":1},"to":{"id":2,"home":1}}]}]}`,
		`{"phases":[{"id":0},{"id":1,"tasks":[{"entity":{"id":1,"home":1},"time":1}]}]}`,
		`{"phases":[{"id":0,"tasks":[{"entity":{"id":1},"node":1,"time":1}]}]}`,
		`{"phases":[{"id":0,"communications":[{"from":{"id":7},"to":{"type":"node","id":1}}]}]}`,
		`{"phases":[{"id":0}],"metadata":{"shared_node":{"size":2,"num_nodes":1}}}`,
		`{"phases":[{"id":0}],"metadata":{"shared_node":{"size":1,"num_nodes":2}}}`,
	} {
		_, err := Read(store(t, text), First)
		assert.Regexp(t, `rank 1 is missing: .*data\.1\.json`, err, text)
	}
}

func TestAFileBesideTheOthersIsMissed(t *testing.T) {
	const empty = `{"phases":[{"id":0}]}`
	_, err := Read(store(t, empty, empty, empty)[:2], First)
	assert.Regexp(t, `rank 2 is missing, yet .*data\.2\.json lies beside`, err)

	for _, whole := range []string{`"shared_node":{"size":1,"num_nodes":1}`, `"attributes":{"tutti_ranks":1}`} {
		_, err = Read(store(t, `{"phases":[{"id":0}],"metadata":{`+whole+`}}`, empty)[:1], First)
		assert.NoError(t, err, "the other file is left over from a larger job")
	}
}

func TestBombIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it expands megabytes")
	}
	filler := `"` + strings.Repeat("0", 1<<20) + `",`
	var bomb bytes.Buffer
	w := brotli.NewWriterLevel(&bomb, 3)
	_, err := w.Write([]byte(`{"x":[` + strings.Repeat(filler, 12)))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	_, err = Read(store(t, bomb.String()), First)
	assert.ErrorContains(t, err, "data.0.json: it expands to over")
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	plain := strings.TrimSpace(contents(t, sample[0]))
	for _, text := range []string{plain, compress(t, plain)} {
		for n := 1; n < len(text); n++ {
			_, err := decode(strings.NewReader(text[:n]), First, usualLimits)
			require.EqualError(t, err, "it is truncated", "after %d of %d bytes", n, len(text))
		}
	}
	_, err := Read(store(t, plain, plain[:300]), First)
	assert.ErrorContains(t, err, "data.1.json: it is truncated")
}

var smallLimits = limits{expanded: 20_000, value: 2000, depth: 10, records: 20}

func TestBadFiles(t *testing.T) {
	tasks := func(list string) string { return `{"phases":[{"id":0,"tasks":[` + list + `]}]}` }
	const good = `{"entity":{"id":1},"time":1}`
	for says, text := range map[string]string{
		"it is empty":                 "",
		"neither JSON nor":            "rank,load\n0,1.5\n1,2.5\n",
		"not a load file: expected [": `{"phases":3}`,
		"has no phases":               `{"results":[]}`,
		`"LBStatsfile"`:               `{"type":"LBStatsfile"}`,
		"version 2":                   `{"metadata":{"attributes":{"tutti_version":2}}}`,
		"a phase has no id":           `{"phases":[{}]}`,
		"phase 0 twice":               `{"phases":[{"id":0},{"id":0}]}`,
		"neither an id nor":           tasks(`{"time":1}`),
		"task 1 has no time":          tasks(`{"entity":{"id":1}}`),
		"the time -1":                 tasks(`{"entity":{"id":1},"time":-1}`),
		"-8 bytes":                    `{"phases":[{"id":0,"communications":[{"bytes":-8}]}]}`,
		"more after its end":          tasks(good) + "{}",
		"expands to over 20000 bytes": compress(t, `{"x":[`+strings.Repeat("0,", 20_000)),
		"a value of over 2000 bytes":  compress(t, `{"x":"`+strings.Repeat("0", 10_000)+`"}`),
		"nested over 10 deep":         `{"x":` + strings.Repeat("[", 11),
		"over 20 tasks":               tasks(strings.Repeat(good+",", 20) + good),
	} {
		_, err := decode(strings.NewReader(text), First, smallLimits)
		assert.ErrorContains(t, err, says)
	}
}

func FuzzDecode(f *testing.F) {
	for _, path := range sample {
		f.Add([]byte(contents(f, path)), First)
		f.Add([]byte(compress(f, contents(f, path))), 1)
	}
	f.Fuzz(func(t *testing.T, data []byte, want int) {
		got, err := decode(bytes.NewReader(data), want, smallLimits)
		if err != nil || got.phase == nil {
			return
		}
		require.True(t, want == First || got.phase.id == want)
		files := []rankFile{{file: got}, {file: got, rank: 1}}
		if _, err := balance.Solve(problem(files), nil); err != nil {
			require.ErrorContains(t, err, "add up to more")
		}
	})
}
