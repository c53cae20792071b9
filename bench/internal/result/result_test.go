package result

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sample = "../../testdata/result-v1.json"

func point(contender string, bytes int, us float64, speedup map[string]float64) Point {
	return Point{
		Case:  Case{Subject: "allreduce", Type: "float", Op: "sum", Root: -1},
		Bytes: bytes, Contender: contender, Rival: contender == "mpi", Micros: us, Low: us * 0.97, High: us * 1.03, Speedup: speedup,
	}
}

func overMPI(ratio float64) map[string]float64 { return map[string]float64{"mpi": ratio} }

func TestSampleSurvivesARoundTrip(t *testing.T) {
	f, err := Load(sample)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "again.json")
	require.NoError(t, f.SaveJSON(path))
	want, _ := os.ReadFile(sample)
	got, _ := os.ReadFile(path)
	assert.Equal(t, string(want), string(got))
}

func TestLoadNamesTheFileAndTheCause(t *testing.T) {
	data, err := os.ReadFile(sample)
	require.NoError(t, err)
	text, path := string(data), filepath.Join(t.TempDir(), "bad.json")
	for want, bad := range map[string]string{
		"truncated":                       text[:len(text)/2],
		"version 9 is from a later tutti": strings.Replace(text, `"version": 1`, `"version": 9`, 1),
		"0 ranks cannot run":              strings.Replace(text, `"ranks": 2`, `"ranks": 0`, 1),
		"point 1: ":                       strings.Replace(text, `"us": `, `"us": -`, 1),
		"line 1 is not UTF-8 JSON":        "subject,type,op\n",
	} {
		require.NoError(t, os.WriteFile(path, []byte(bad), 0o600))
		_, err := Load(path)
		assert.ErrorContains(t, err, path+": "+want)
	}
}

func TestCSVKeepsNamesAsText(t *testing.T) {
	f := File{Ranks: 2, Hosts: 1, Points: []Point{point(`=1+1,"x"`, 8, 0.5, overMPI(2)), point("mpi", 8, 1, nil)}}
	f.Points[0].Sent, f.Points[1].Wrong = []int64{8, 16}, Unchecked
	path := filepath.Join(t.TempDir(), "result.csv")
	require.NoError(t, SaveCSV(path, &f))
	data, _ := os.ReadFile(path)
	rows, err := csv.NewReader(strings.NewReader(string(data))).ReadAll()
	require.NoError(t, err)
	columns := map[string][]string{}
	for i, name := range rows[0] {
		columns[name] = []string{rows[1][i], rows[2][i]}
	}
	assert.Equal(t, []string{`'=1+1,"x"`, "mpi"}, columns["contender"])
	assert.Equal(t, []string{"0.5", "1"}, columns["us"])
	assert.Equal(t, []string{"2", ""}, columns["speedup_over_mpi"])
	assert.Equal(t, []string{"16", ""}, columns["max_sent"])
	assert.Equal(t, []string{"0", ""}, columns["wrong"])
}

func TestSummaryLeavesOutEmptyAndRepeatedSizes(t *testing.T) {
	series := AllSeries([]Point{
		point("a", 0, 1, overMPI(100)), point("a", 16, 1, overMPI(1)), point("a", 8, 1, overMPI(4)), point("a", 8, 1, overMPI(50)),
	})
	sum, ok := series[0].Over("mpi")
	require.True(t, ok)
	assert.InDelta(t, 2, sum.GeoMean, 1e-9)
	assert.Equal(t, 16, sum.WorstBytes)
	_, ok = series[0].Over("memcpy")
	assert.False(t, ok)
}

func TestNoiseMakesNoCrossover(t *testing.T) {
	var points []Point
	for i, b := range []float64{2, 0.98, 1.5, 0.5, 1.02} {
		points = append(points, point("a", 8<<i, 1, nil), point("b", 8<<i, b, nil))
	}
	leads := Stand(points).Leads
	require.Len(t, leads, 2)
	assert.Equal(t, []any{"a", 8, "b", 64}, []any{leads[0].Contender, leads[0].Bytes, leads[1].Contender, leads[1].Bytes})
}

func TestCompareJudgesByTheRivalWhereItCan(t *testing.T) {
	file := func(mpi string, points ...Point) *File {
		return &File{Versions: map[string]string{"mpi": mpi}, Points: append(points, point("mpi", 8, 1, nil))}
	}
	before := file("4", point("a", 8, 1, overMPI(2)), point("a", 16, 1, nil))
	wrong := point("a", 8, 1, overMPI(2))
	wrong.Wrong = 1
	for name, c := range map[string]struct {
		after *File
		want  Verdict
	}{
		"both slowed alike":    {file("4", point("a", 8, 3, overMPI(2))), Same},
		"the lead shrank":      {file("4", point("a", 8, 1, overMPI(1.5))), Regression},
		"within the tolerance": {file("4", point("a", 8, 1.09, nil)), Same},
		"slower, no rival":     {file("4", point("a", 8, 1.2, nil)), Regression},
		"faster, no rival":     {file("4", point("a", 8, 0.5, nil)), Faster},
		"a better rival":       {file("5", point("a", 8, 1, overMPI(1))), Same},
		"wrong":                {file("4", wrong), Incorrect},
	} {
		changes, unpaired := Compare(before, c.after)
		require.Len(t, changes, 1, name)
		assert.Equal(t, c.want, changes[0].Verdict(0.1), name)
		assert.Equal(t, 1, unpaired, name)
	}
}

func TestCompareFindsNoChangeInAFileWithARepeatedSize(t *testing.T) {
	f := &File{Points: []Point{point("a", 8, 3, nil), point("a", 8, 1, nil)}}
	changes, unpaired := Compare(f, f)
	require.Len(t, changes, 2)
	assert.Equal(t, []any{Same, Same, 0}, []any{changes[0].Verdict(0.1), changes[1].Verdict(0.1), unpaired})
}

func TestFormatting(t *testing.T) {
	assert.Equal(t, []string{"0 B", "1025 B", "3 KiB", "64 MiB"}, []string{Size(0), Size(1025), Size(3072), Size(64 << 20)})
	assert.Equal(t, []float64{0, 0.12346, 123457}, []float64{Round(0), Round(0.123456789), Round(123456.789)})
}

func FuzzDecode(f *testing.F) {
	data, _ := os.ReadFile(sample)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		launches, err := Decode(data)
		if err != nil {
			return
		}
		file := launches[0]
		for _, points := range ByCase(file.Points) {
			require.NotEmpty(t, Stand(points).Leads)
		}
		changes, unpaired := Compare(file, file)
		require.Zero(t, unpaired)
		for _, c := range changes {
			require.Positive(t, c.Slowdown)
		}
	})
}
