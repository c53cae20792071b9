package bench_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/ingest"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/collective/schedule"
)

const logs = "internal/ingest/testdata/"

func launchesIn(t *testing.T, path string) []*result.File {
	t.Helper()
	r, err := ingest.Read(path, ingest.Facts{})
	require.NoError(t, err)
	return r.Launches
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func written(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestImportKeepsEveryNumberOfRanks(t *testing.T) {
	want := launchesIn(t, logs+"imb.txt")
	for _, name := range []string{"imb.json", "imb.csv"} {
		path := filepath.Join(t.TempDir(), name)
		assert.Regexp(t, `allreduce float sum +mpi +4 +1 +3 +8 B +32 B`, succeed(t, "import "+logs+"imb.txt -o", path))
		got := launchesIn(t, path)
		require.Len(t, got, 2)
		for i, f := range got {
			assert.Equal(t, []any{want[i].Layout(), result.Imported, want[i].Points}, []any{f.Layout(), f.Start, f.Points}, name)
		}
		_, err := tutti(t, "import", path, "-o", path)
		assert.ErrorContains(t, err, "which is being read")
	}
}

func TestNoOutputReplacesAnInputOrAnotherOutput(t *testing.T) {
	text := contents(t, logs+"tutti.csv")
	measured, fresh := written(t, "measured.csv", text), filepath.Join(t.TempDir(), "fresh")
	for _, flags := range [][2]string{{"--fit", "--csv"}, {"--against", "--json"}} {
		_, err := tutti(t, "model allreduce --sizes 8", flags[0], measured, flags[1], measured)
		assert.ErrorContains(t, err, "which is being read")
	}
	assert.Equal(t, text, contents(t, measured))
	for _, command := range []string{"model", "bench"} {
		_, err := tutti(t, command+" allreduce --sizes 8", "--json", fresh, "--csv", fresh)
		assert.EqualError(t, err, "two outputs would be written to "+fresh)
	}
}

func TestImportRefusesFlagsThatCannotApply(t *testing.T) {
	for args, want := range map[string]string{
		logs + "tutti.csv --name ours":       "is tutti's own",
		logs + "tutti.txt --algo star":       "is tutti's own",
		sample + " --name ours":              "is tutti's own",
		logs + "osu.txt --ranks 4 --hosts 9": "--hosts is 9, above the 4 of --ranks",
	} {
		_, err := tutti(t, "import "+args)
		assert.ErrorContains(t, err, want, args)
	}
	assert.Contains(t, succeed(t, "import "+logs+"nccl.txt --name ours --algo tree"), "ours")
	for _, name := range []string{" ", "two\nlines"} {
		_, err := tutti(t, "import "+logs+"nccl.txt --name", name)
		assert.ErrorContains(t, err, "must be one line")
	}
}

func TestStoredFilesOpenWhole(t *testing.T) {
	for _, path := range []string{sample, "testdata/result-v2.json"} {
		text, again := contents(t, path), filepath.Join(t.TempDir(), "again.json")
		added := strings.NewReplacer(`"complete"`, `"site": {"name": "x"}, "complete"`, `"subject"`, `"watts": 3, "subject"`).Replace(text)
		succeed(t, "import", written(t, "added.json", added), "-o", again)
		assert.Equal(t, text, contents(t, again))
	}
}

func TestCommandsTakeLogs(t *testing.T) {
	dir := t.TempDir()
	picture, ours := filepath.Join(dir, "plot.svg"), filepath.Join(dir, "ours.json")
	succeed(t, "plot "+logs+"imb.txt -x ranks --only allreduce --sizes 8,32 --title Scaling --width 5in --height 3in -o", picture)
	assert.Subset(t, words(t, picture), []string{"Scaling", "ranks", "allreduce float sum, 32 B", "mpi"})
	assert.Contains(t, contents(t, picture), `width="360pt" height="216pt"`)
	_, err := tutti(t, "plot "+logs+"imb.txt -x ranks --sizes 8,777 -o", picture)
	assert.EqualError(t, err, "the results hold no point of 777 B")

	// IMB gathers bytes, and tutti floats.
	succeed(t, "bench allgather --sizes 16,32 --place out"+once, "--json", ours)
	assert.Regexp(t, `allgather float +tutti +16 B +3\.990`, succeed(t, "compare --tolerance 1e12 "+logs+"imb.txt", ours))

	succeed(t, "model allreduce --algo ring --ranks 4 --ranks-per-host 2 --sizes 1K,1M --fit "+logs+"nccl.txt --plot", picture)
	assert.Subset(t, words(t, picture), []string{"nccl", "ring (model)"})
}

func TestAModelOfSeveralRanksIsOneCSV(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.csv")
	succeed(t, "model allreduce --algo ring --ranks 2,16 --sizes 1K --csv", path)
	got := launchesIn(t, path)
	require.Len(t, got, 2)
	assert.Equal(t, []any{2, 16, result.Modelled}, []any{got[0].Ranks, got[1].Ranks, got[1].Start})
}

func TestAModelRefusesTimesThatNoResultCanHold(t *testing.T) {
	for _, flag := range []string{"--skew 1e308", "--latency 1e13", "--bandwidth 1e-300"} {
		_, err := tutti(t, "model allreduce --sizes 8 "+flag, "--plot", filepath.Join(t.TempDir(), "model.svg"))
		assert.ErrorContains(t, err, "which no result can hold", flag)
	}
}

func TestAModelTakesRepeatedRanksAndFilesOnce(t *testing.T) {
	const line = "model allreduce --sizes 8 --fit " + logs + "tutti.csv --ranks 4"
	assert.Equal(t, succeed(t, line), succeed(t, line+",4 --against "+logs+"tutti.csv"))
}

func TestCompareFailsOnAnUnfinishedRun(t *testing.T) {
	interrupted := written(t, "interrupted.json", strings.Replace(contents(t, sample), `"complete": true`, `"complete": false`, 1))
	log, _, _ := strings.Cut(contents(t, logs+"nccl.txt"), "# Out of")
	for whole, cut := range map[string]string{sample: interrupted, logs + "nccl.txt": written(t, "cut.txt", log)} {
		for _, pair := range [][]string{{whole, cut}, {cut, whole}} {
			out, err := tutti(t, "compare", pair...)
			assert.EqualError(t, err, cut+" is of an unfinished run, so points may be missing")
			assert.Contains(t, out, "+0%")
		}
	}
}

func TestCompareFailsOnAWrongPointThatTheOldRunLacks(t *testing.T) {
	fewer := written(t, "fewer.txt", strings.Replace(contents(t, logs+"rccl.txt"), "     1048576 ", "# ", 1))
	_, err := tutti(t, "compare", fewer, logs+"rccl.txt")
	assert.EqualError(t, err, logs+"rccl.txt holds wrong results")
}

type alias struct {
	schedule.Algorithm
	name string
}

func (a alias) Name() string { return a.name }

func TestNamesSurviveFilesAndPlots(t *testing.T) {
	names, dir := []string{"swing/bw", "mine(k=4,s=2)", `=a "b" <c>`, "'=d", "'e"}, t.TempDir()
	var algorithms []schedule.Algorithm
	for _, name := range names {
		algorithms = append(algorithms, alias{schedule.Tree, name})
	}
	var table strings.Builder
	json, csv, picture := filepath.Join(dir, "r.json"), filepath.Join(dir, "r.csv"), filepath.Join(dir, "r.svg")
	args := append(strings.Fields("bench allreduce --algo all --via slice,shared --sizes 8 --place out"+once), "--json", json, "--csv", csv)
	require.NoError(t, execute(t.Context(), &table, args, algorithms...))
	for _, path := range []string{json, csv, written(t, "r.txt", table.String())} {
		named := map[string]string{}
		for _, p := range launchesIn(t, path)[0].Points {
			named[p.Contender] = p.Named()
		}
		succeed(t, "plot", path, "-o", picture)
		for _, name := range names {
			assert.Equal(t, []string{name, name}, []string{named[name], named["shared/"+name]}, path)
			assert.Subset(t, words(t, picture), []string{name, "shared/" + name}, path)
		}
	}
}

func TestScriptsForNCCLTestsRun(t *testing.T) {
	f := measure(t, "all_reduce_perf -b 8 -e 8 -d bf16 -G 0 -p 0 -C 0 -R 0 -N 1 -T 0 -S 0")
	assert.Equal(t, "bfloat16", f.Points[0].Type)
}
