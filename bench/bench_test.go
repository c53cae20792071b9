package bench_test

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
)

const (
	sample = "testdata/result-v1.json"
	once   = " -n 1 -w 0"
)

func execute(ctx context.Context, out io.Writer, args []string, algorithms ...schedule.Algorithm) error {
	root := &cobra.Command{Use: "tutti", SilenceErrors: true}
	root.AddCommand(bench.Commands(algorithms...)...)
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(io.Discard)
	return root.ExecuteContext(ctx)
}

// tutti runs a command line, with further arguments that may hold spaces.
func tutti(t *testing.T, line string, more ...string) (string, error) {
	var out strings.Builder
	err := execute(t.Context(), &out, append(strings.Fields(line), more...))
	return out.String(), err
}

func succeed(t *testing.T, line string, more ...string) string {
	t.Helper()
	out, err := tutti(t, line, more...)
	require.NoError(t, err, "%s\n%s", line, out)
	return out
}

func measure(t *testing.T, args string) *result.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "result.json")
	succeed(t, "bench "+args+once, "--json", path)
	f, err := result.Load(path)
	require.NoError(t, err)
	require.NotEmpty(t, f.Points)
	return f
}

// rows returns the columns of each line that is no comment, as nccl-tests' parsers do.
func rows(out string) (all [][]string) {
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "#") {
			all = append(all, strings.Fields(line))
		}
	}
	return all
}

func TestOutputIsThatOfNCCLTests(t *testing.T) {
	out := succeed(t, "bench all_gather_perf -b 1k -e 4K -f 4 -d double -g 4 -m 2 -a 1 -z 0 -c 2 --algo auto,ring --vs memcpy"+once)
	table := rows(out)
	require.Len(t, table, 2)
	for i, want := range []string{"1024 32 double none -1", "4096 128 double none -1"} {
		require.Len(t, table[i], 13)
		assert.Equal(t, want, strings.Join(table[i][:5], " "))
		assert.Equal(t, []string{"0", "0"}, []string{table[i][8], table[i][12]})
	}
	assert.Contains(t, out, "#       size         count      type   redop    root     time   algbw   busbw #wrong     time")
	assert.Regexp(t, `# Out of bounds values : 0 OK\n# Avg bus bandwidth    : [\d.e-]+\n#\n$`, out)
	assert.Equal(t, "N/A", rows(succeed(t, "bench allreduce -e 8 -c 0"+once))[0][8])
}

func TestEverySubjectIsRightEveryWay(t *testing.T) {
	for _, s := range subject.Specs {
		f := measure(t, s.Name+" --ranks 3 -r all --sizes 0,4104 -d int32 --via slice,shared,handler,strided,counted,objgroup --vs memcpy,link,bare")
		for _, p := range f.Points {
			if p.Rival || s.Name != "barrier" && s.Name != "epoch" {
				assert.Zero(t, p.Wrong, "%v by %s", p.Case, p.Contender)
			}
		}
	}
}

func TestEveryTypeAndOpIsRight(t *testing.T) {
	f := measure(t, "allreduce --ranks 3 --sizes 2400 -d all,int16,uint16 -o all,and,or,xor --place in --vs float-sum")
	assert.Len(t, result.ByCase(f.Points), 12*5+8*3)
	for _, p := range f.Points {
		assert.Zero(t, p.Wrong, "%v by %s", p.Case, p.Contender)
	}
}

func TestTrafficIsWhatWasSent(t *testing.T) {
	f := measure(t, "allreduce --ranks 4 --sizes 4K --algo ring,recursive-doubling --place out --nvls")
	ring, doubling := f.Points[0], f.Points[1]
	assert.Equal(t, []string{"ring", "recursive-doubling"}, []string{ring.Algorithm, doubling.Algorithm})
	assert.Equal(t, [][]int64{{6, 6, 6, 6}, {6144, 6144, 6144, 6144}}, [][]int64{ring.Messages, ring.Sent})
	assert.Equal(t, [][]int64{{2, 2, 2, 2}, {8192, 8192, 8192, 8192}}, [][]int64{doubling.Messages, doubling.Sent})
	assert.InEpsilon(t, ring.Micros/doubling.Micros, doubling.Speedup["ring"], 1e-3)
	assert.InEpsilon(t, ring.BusBW*4/5, ring.AlgBW, 1e-3)
}

func TestAnObjectGroupSaysWhichAlgorithmRan(t *testing.T) {
	f := measure(t, "allreduce --via objgroup --ranks 3 --sizes 4K --algo ring,tree --place out")
	assert.Equal(t, []string{"ring", "tree"}, []string{f.Points[0].Algorithm, f.Points[1].Algorithm})
}

func TestWrongElementsFail(t *testing.T) {
	selfish := &subject.Way{Name: "selfish", Prepare: func(e *subject.Env, c *subject.Case, _ []collective.Option) (*subject.Trial, error) {
		dst, src := e.Buffers().Views(c)
		return e.HostTrial(c, dst, src, func() error { copy(dst, src); return nil }), nil
	}}
	defer func(vias []*subject.Way) { subject.Vias = vias }(subject.Vias)
	subject.Vias = append(slices.Clone(subject.Vias), selfish)

	out, err := tutti(t, "bench allreduce --sizes 40 --via slice,selfish --place out"+once)
	require.EqualError(t, err, "20 elements were wrong")
	assert.Contains(t, out, "# selfish is WRONG at 40 B, in 20 elements\n")
	assert.Contains(t, out, "# Out of bounds values : 20 FAILED\n")
}

// interrupter cancels once a row has been printed.
type interrupter func()

func (cancel interrupter) Write(text []byte) (int, error) {
	if text[0] == ' ' {
		cancel()
	}
	return len(text), nil
}

func TestInterruptionKeepsWhatWasMeasured(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	path := filepath.Join(t.TempDir(), "result.json")
	err := execute(ctx, interrupter(cancel), append(strings.Fields("bench allreduce --place out"+once), "--json", path))
	require.EqualError(t, err, "interrupted")
	f, err := result.Load(path)
	require.NoError(t, err)
	assert.False(t, f.Complete)
	assert.Len(t, f.Points, 1)
}

func TestBadInputNamesTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"bench allreduce -e 1X":                      `"1X" for "-e, --maxbytes" flag: a size is a number`,
		"bench allreduce -e 2T":                      "the largest size is 1T",
		"bench allreduce -d flaot":                   `unknown type "flaot": choose among int8, uint8`,
		"bench allreduce -o mean":                    `unknown op "mean": choose among sum`,
		"bench allreduce --bogus":                    "unknown flag: --bogus",
		"bench allreduce -b 2K -e 1K":                "-b is 2 KiB, above the 1 KiB of -e",
		"bench allreduce -b 1 -e 1G -i 1":            "over 100000 sizes",
		"bench allreduce -f 0":                       "-f is 0",
		"bench allreduce -n 0":                       "-n is 0",
		"bench allreduce -a 4":                       "-a is 4",
		"bench allreduce -o xor":                     "xor takes integers, not float",
		"bench allreduce --algo bruck":               `unknown allreduce algorithm "bruck"`,
		"bench allreduce -e 8 --vs mpi":              "run it under mpirun",
		"bench allreduce -e 8 --json missing/r.json": "missing/r.json",
		"bench allreduce --plot missing/r.svg":       "cannot write missing/r.svg",
		"bench allreduce --plot r.gif":               "must end in .svg, .png or .pdf",
		"bench allreduce -G 1":                       "-G (--cudagraph) can only be 0: tutti's calls cannot be captured",
		"bench allreduce -d f8e4m3":                  "no 8-bit floats",
		"bench allreduce --title x":                  "give --plot too",
		"plot " + sample + " -x ranks":               "all results are of 2 ranks",
		"plot " + sample + " --width 12":             "a number and its unit",
		"plot " + logs + "osu.txt":                   "how many ranks ran: give --ranks",
		"bench reduce -e 8 -r 2":                     "root 2 is not among the 2 ranks",
		"bench scan -e 8 --via handler":              "scan has no Data form",
		"bench hop --ranks 1":                        "hop needs 2 ranks",
		"bench alreduce":                             `unknown subject "alreduce"`,
		"bench":                                      "name one subject",
		"tune scan":                                  `unknown tunable collective "scan"`,
		"plot missing.json":                          "missing.json",
		"plot " + sample + " --metric speed":         `unknown metric "speed"`,
		"plot " + sample + " --only nothing":         `has "nothing" in its title`,
		"model allreduce --ranks 65537":              "--ranks is 65537",
		"model allreduce --bandwidth 0":              "--bandwidth cannot be 0",
		"explain hop":                                "not a collective",
		"explain reduce --root 4":                    "--root is 4",
		"matrix --mpi mpirun":                        "NAME=LAUNCHER",
		"matrix --page " + sample:                    "needs a line <!-- matrix:begin -->",
	} {
		_, err := tutti(t, line)
		assert.ErrorContains(t, err, want, line)
	}
	err := execute(t.Context(), io.Discard, []string{"explain", "allreduce"}, schedule.Ring)
	assert.EqualError(t, err, `the algorithm name "ring" is taken`)
}
