package ingest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tutti/tutti/bench/internal/result"
)

// The samples of IMB and tutti are real output. The others have their programs'
// layout, with made-up figures. Each comes with the facts that it lacks.
var samples = map[string]Facts{
	"nccl.txt": {}, "nccl-error.txt": {}, "nccl-res.txt": {}, "rccl.txt": {},
	"osu.txt": {Ranks: 8, Hosts: 2}, "imb.txt": {}, "tutti.txt": {}, "tutti.csv": {},
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}

func read(t *testing.T, text string, facts Facts) Reading {
	t.Helper()
	r, err := decode([]byte(text), facts)
	require.NoError(t, err)
	return r
}

// figuresOf returns a line for each point.
func figuresOf(r Reading) (all []string) {
	for _, f := range r.Launches {
		for _, p := range f.Points {
			all = append(all, fmt.Sprintf("%d on %d, %v, %s, %s: %g, wrong %d", f.Ranks, f.Hosts, p.Case, p.Contender, result.Size(p.Bytes), p.Micros, p.Wrong))
		}
	}
	return all
}

func TestSamples(t *testing.T) {
	for name, want := range map[string]struct {
		points int
		some   []string
	}{
		"nccl.txt": {12, []string{
			"4 on 2, allreduce float sum, nccl, 1 KiB: 21.5, wrong 0",
			"4 on 2, allreduce float sum in place, nccl, 1 MiB: 95.5, wrong 0",
			"4 on 2, allgather bfloat16, nccl, 1 GiB: 17650, wrong 0",
		}},
		"nccl-error.txt": {6, []string{"2 on 1, allreduce float sum, nccl, 1 MiB: 55.25, wrong 0"}},
		"nccl-res.txt":   {4, []string{"2 on 2, allreduce float sum, nccl, 1 MiB: 250, wrong 0"}},
		"rccl.txt": {6, []string{
			"2 on 1, broadcast half root 1, rccl, 1 MiB: 43, wrong 0",
			"2 on 1, broadcast half root 1 in place, rccl, 1 MiB: 43, wrong 3",
		}},
		"osu.txt": {11, []string{
			"2 on 2, pingpong int8, mpi, 8 B: 1.31, wrong -1",
			"2 on 2, bandwidth int8, mpi, 8 B: 0.25, wrong -1",
			"8 on 2, allreduce int32 sum, mpi, 1 MiB: 610.75, wrong -1",
			"8 on 2, alltoall int8, mpi, 8 KiB: 19.75, wrong -1",
			"8 on 2, barrier int8, mpi, 0 B: 3.75, wrong -1",
		}},
		"imb.txt": {30, []string{
			"2 on 1, pingpong int8, mpi, 32 B: 3.81, wrong -1",
			"4 on 1, allreduce float sum, mpi, 8 B: 6.61, wrong -1",
			"4 on 1, reduce-scatter float sum, mpi, 64 B: 15.8, wrong -1",
			"2 on 1, allgather int8, mpi, 16 B: 3.99, wrong -1",
			"4 on 1, barrier int8, mpi, 0 B: 4.02, wrong -1",
		}},
	} {
		r := read(t, sample(t, name), samples[name])
		assert.Len(t, figuresOf(r), want.points, name)
		assert.Subset(t, figuresOf(r), want.some, name)
		assert.True(t, r.Launches[0].Complete, name)
	}
}

func TestALogTellsTheLibraryAndTheAlgorithm(t *testing.T) {
	r := read(t, sample(t, "nccl.txt"), Facts{})
	f := r.Launches[0]
	assert.Empty(t, r.Remarks)
	assert.Equal(t, map[string]string{"nccl": "2.21.5+cuda12.4"}, f.Versions)
	assert.Equal(t, []string{"ring", ""}, []string{f.Points[0].Algorithm, f.Points[6].Algorithm})
	assert.InDelta(t, 45.86, f.Points[4].BusBW, 0.005)

	p := read(t, sample(t, "imb.txt"), Facts{Name: "Intel MPI", Algorithm: "tree"}).Launches[0].Points[0]
	assert.Equal(t, []string{"Intel MPI", "tree"}, []string{p.Contender, p.Algorithm})
}

func TestOurTableAgreesWithOurCSV(t *testing.T) {
	table, sheet := read(t, sample(t, "tutti.txt"), Facts{}).Launches[0], read(t, sample(t, "tutti.csv"), Facts{}).Launches[0]
	changes, unpaired := result.Compare(table, sheet)
	require.Len(t, changes, 4)
	assert.Zero(t, unpaired)
	for _, c := range changes {
		assert.InDelta(t, c.New.Micros, c.Old.Micros, 0.005)
		assert.Equal(t, []string{c.New.Contender, c.New.Contender, "memcpy"}, []string{c.Old.Algorithm, c.New.Algorithm, c.Anchor})
	}
}

func TestFilesAsTheyAreSavedReadLikeCleanOnes(t *testing.T) {
	eachLine := func(label string) func(string) string {
		return func(text string) string { return regexp.MustCompile(`(?m)^`).ReplaceAllString(text, label) }
	}
	eachWrite := func(label string) func(string) string {
		return func(text string) string {
			return eachLine(label)(regexp.MustCompile(`#bytes|#repetitions|Size|\d\.\d\d `).ReplaceAllString(text, "${0}"+label))
		}
	}
	// overnight gives each write's stamp the other of two days.
	overnight := func(save func(string) string) func(string) string {
		return func(text string) string {
			days := [2]string{"Sun Jan 31 23:59:59 2027", "Mon Feb  1 00:00:00 2027"}
			return regexp.MustCompile("DATE").ReplaceAllStringFunc(save(text), func(string) string {
				days[0], days[1] = days[1], days[0]
				return days[0]
			})
		}
	}
	anywhere := map[string]func(string) string{
		"CRLF and BOM": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"blank lines":  strings.NewReplacer("\n", "\n\n").Replace,
		"a title":      func(text string) string { return "Run 7, on 12 May\n\n" + text },
		"UTF-16": func(text string) string {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return text
		},
	}
	inLogs := map[string]func(string) string{
		"srun -l":             eachLine("  0: "),
		"Open MPI's tags":     eachLine("[1,0]<stdout>:"),
		"time stamps":         eachLine("2025-03-01T10:00:01.250Z "),
		"colours":             eachLine("\x1b[0m"),
		"Hydra's labels":      eachWrite("[0] "),
		"tagged writes":       eachWrite("[1,0]<stdout>:"),
		"stamped writes":      overnight(eachWrite("DATE<stdout>:")),
		"stamps and tags":     overnight(eachWrite("DATE[1,0]<stdout>:")),
		"Open MPI 5's stamps": overnight(eachLine("[DATE]<stdout>: ")),
	}
	for name, facts := range samples {
		text := sample(t, name)
		want := figuresOf(read(t, text, facts))
		for how, save := range anywhere {
			assert.Equal(t, want, figuresOf(read(t, save(text), facts)), "%s with %s", name, how)
		}
		for how, save := range inLogs {
			if filepath.Ext(name) == ".txt" {
				assert.Equal(t, want, figuresOf(read(t, save(text), facts)), "%s with %s", name, how)
			}
		}
	}
	text := sample(t, "tutti.csv")
	european := strings.NewReplacer(",", ";", ".", ",", "true", "TRUE", "false", "FALSE").Replace(text)
	heads, rows, _ := strings.Cut(text, "\n")
	retyped := strings.ToUpper(strings.ReplaceAll(heads, "_", " ")) + "\n" + rows
	for _, saved := range []string{european, retyped} {
		assert.Equal(t, read(t, text, Facts{}), read(t, saved, Facts{}))
	}
}

func TestATableOfIMBWithoutHeadsIsNamed(t *testing.T) {
	text := strings.NewReplacer("#repetitions      t[", "", " #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]\n            5 ", "\n").Replace(sample(t, "imb.txt"))
	assert.Subset(t, read(t, text, Facts{}).Remarks, []string{
		"left out IMB's pingpong: its column heads are missing or garbled", "left out IMB's barrier: its column heads are missing or garbled",
	})
}

func TestAllProgramsInOneLog(t *testing.T) {
	var log string
	var want []string
	for _, name := range []string{"osu.txt", "nccl.txt", "imb.txt", "tutti.txt", "rccl.txt", "nccl-res.txt"} {
		log += sample(t, name)
		want = append(want, figuresOf(read(t, sample(t, name), Facts{Ranks: samples[name].Ranks}))...)
	}
	got := figuresOf(read(t, log, Facts{Ranks: 8}))
	for i := range got {
		got[i] = strings.Replace(got[i], "mpi #2", "mpi", 1) // OSU and IMB both have a pingpong
	}
	assert.ElementsMatch(t, want, got)
}

func TestARepeatedRunIsAnotherContender(t *testing.T) {
	text := sample(t, "nccl.txt")
	assert.Equal(t, []string{"nccl", "nccl #2"}, result.Contenders(read(t, text+text, Facts{}).Launches[0].Points))
}

func TestBothFormsOfReduceScatterAreOneContenders(t *testing.T) {
	imb := sample(t, "imb.txt")
	const osu = "# OSU MPI Reduce_scatter Latency Test v7.2\n# Size  Avg Latency(us)\n64  15.80\n"
	counted := imb[strings.Index(imb, "# Benchmarking Reduce_scatter"):strings.Index(imb, "# Benchmarking Allgather")]
	for _, text := range []string{counted, osu} {
		block := strings.NewReplacer("Reduce_scatter", "Reduce_scatter_block", "15.80", "12.25").Replace(text)
		r := read(t, text+block, Facts{Ranks: 4})
		assert.Subset(t, figuresOf(r), []string{
			"4 on 1, reduce-scatterv float sum, mpi, 64 B: 15.8, wrong -1", "4 on 1, reduce-scatter float sum, mpi, 64 B: 12.25, wrong -1",
		})
		assert.Equal(t, []string{"mpi"}, result.Contenders(r.Launches[0].Points))
	}
}

func TestFactsThatAStoredFileDeniesAreNamed(t *testing.T) {
	sheet, path := sample(t, "tutti.csv"), filepath.Join(t.TempDir(), "result.json")
	require.NoError(t, result.SaveJSON(path, read(t, sheet, Facts{}).Launches...))
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, text := range []string{sheet, string(stored)} {
		assert.Empty(t, read(t, text, Facts{Ranks: 2, Hosts: 1, Subject: "allreduce"}).Remarks)
		const denied = " does not apply, since the file says otherwise"
		assert.Equal(t, []string{"--ranks" + denied, "--hosts" + denied, "--subject" + denied},
			read(t, text, Facts{Ranks: 8, Hosts: 2, Subject: "scan"}).Remarks)
	}
}

func TestAFileCutShortGivesNoFalseFigure(t *testing.T) {
	step := 23
	if os.Getenv("TUTTI_TEST_LONG") != "" {
		step = 1
	}
	for name, facts := range samples {
		text := sample(t, name)
		all, kept := figuresOf(read(t, text, facts)), 0
		for end := 0; end < len(text); end += step {
			r, err := decode([]byte(text[:end]), facts)
			if err != nil {
				continue
			}
			kept = len(figuresOf(r))
			require.Subset(t, all, figuresOf(r), "%s cut at %d", name, end)
		}
		assert.Positive(t, kept, name)
	}
	for name, before := range map[string]string{"nccl.txt": "650.0", "imb.txt": "# All processes", "osu.txt": "0.75", "tutti.txt": "# allreduce", "tutti.csv": "ue\n"} {
		text := sample(t, name)
		r := read(t, text[:strings.LastIndex(text, before)], samples[name])
		assert.False(t, r.Launches[0].Complete, name)
		assert.Regexp(t, "cut short|did not finish", r.Remarks, name)
	}
}

func TestOtherColumnsOfNCCLTests(t *testing.T) {
	const (
		opening = "# Collective test starting: reduce_perf\n#  Rank  0 Group  0 Pid 1 on a device  0 [0x01] A\n#  Rank  1 Group  0 Pid 2 on b device  0 [0x01] A\n"
		start   = "# size count type redop root "
		row     = "\n  8000  2000  float  max  1  "
		closing = "\n# Out of bounds values : "
	)
	for table, wrong := range map[string][2]int{
		"time algbw busbw #wrong time algbw busbw #wrong timestamp" + row + "4.00 2.00 2.00 0 8.00 1.00 1.00 1.5e+06 2025-03-01 10:00:01" + closing + "1 FAILED": {0, 1500000},
		"time algbw busbw #wrong i_min i_max time algbw busbw #wrong i_min i_max" + row + "4.00 2.00 2.00 N/A 3.9 4.1 8.00 1.00 1.00 N/A 7.9 8.1":                {-1, -1},
		"time algbw busbw error time algbw busbw error" + row + "4.00 2.00 2.00 1e-07 8.00 1.00 1.00 2e-02*" + closing + "1 FAILED":                              {0, 1},
		"time algbw busbw error time algbw busbw error" + row + "4.00 2.00 2.00 1e-03 8.00 1.00 1.00 1e-03" + closing + "2 FAILED":                               {1, 1},
	} {
		assert.Equal(t, []string{
			fmt.Sprint("2 on 2, reduce float max root 1, nccl, 8000 B: 4, wrong ", wrong[0]),
			fmt.Sprint("2 on 2, reduce float max root 1 in place, nccl, 8000 B: 8, wrong ", wrong[1]),
		}, figuresOf(read(t, opening+start+table+"\n", Facts{})), table)
	}
}

func TestOSUNamesTheDatatypeAboveOrUnderTheHeads(t *testing.T) {
	const heads = "# Size  Latency (us)\n"
	text := "# OSU MPI Latency Test v7.2\n" + heads + "# Datatype: MPI_INT.\n4  1.25\n# Datatype: MPI_FLOAT.\n" + heads + "4  1.50\n"
	assert.Equal(t, []string{"2 on 1, pingpong int32, mpi, 4 B: 1.25, wrong -1", "2 on 1, pingpong float, mpi, 4 B: 1.5, wrong -1"},
		figuresOf(read(t, text, Facts{})))
}

func TestErrorsNameTheCause(t *testing.T) {
	nccl, osu, sheet := sample(t, "nccl.txt"), sample(t, "osu.txt"), sample(t, "tutti.csv")
	gather := nccl[strings.LastIndex(nccl, "# Using devices"):]
	for want, c := range map[string]struct {
		text  string
		facts Facts
	}{
		"the file is empty":                                 {" \n", Facts{}},
		"holds no table of nccl-tests":                      {"Job 81 failed\n", Facts{}},
		"line 16 does not say how many ranks ran: give --r": {osu, Facts{}},
		"line 2 does not say how many ranks ran: give --ra": {nccl[strings.LastIndex(nccl, "#    "+strings.Repeat(" ", 58)):], Facts{Subject: "allgather"}},
		"which collective ran: give --subject":              {"# Size  Avg Latency(us)\n8  1.25\n", Facts{Ranks: 4}},
		"which of allgather, alltoall ran: give --subject":  {strings.ReplaceAll(gather, "      0", "    N/A"), Facts{}},
		"--ranks is 8, but the file says 4":                 {nccl, Facts{Ranks: 8}},
		"--hosts is 4, but the file says 2":                 {nccl, Facts{Hosts: 4}},
		"--subject is scan, but the file holds allreduce":   {nccl, Facts{Subject: "scan"}},
		`line 1 has no column "us"`:                         {strings.Replace(sheet, ",us,", ",time,", 1), Facts{}},
		`line 2: ranks is "two"`:                            {strings.Replace(sheet, ",2,1,", ",two,1,", 1), Facts{}},
		"truncated":                                         {`{"format": "tutti-bench", "ver`, Facts{}},
	} {
		_, err := decode([]byte(c.text), c.facts)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzDecode requires that whatever is read can be stored, and opens again.
func FuzzDecode(f *testing.F) {
	for name, facts := range samples {
		f.Add(sample(f, name), uint8(facts.Ranks), uint8(facts.Hosts))
	}
	path := filepath.Join(f.TempDir(), "result.json")
	f.Fuzz(func(t *testing.T, text string, ranks, hosts uint8) {
		r, err := decode([]byte(text), Facts{Ranks: int(ranks), Hosts: int(hosts)})
		if err != nil {
			return
		}
		require.NoError(t, result.SaveJSON(path, r.Launches...))
		again, err := Read(path, Facts{})
		require.NoError(t, err)
		require.Len(t, figuresOf(again), len(figuresOf(r)))
	})
}
