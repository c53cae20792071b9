package schedule

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

func transcribe(t *testing.T, out *strings.Builder, a Algorithm, p Params) {
	report := proved(t, a, p)
	fmt.Fprintf(out, "# %v, %d ranks, root %d, count %d, hosts %v: %+v\n", p.Collective, p.Size, p.Root, p.Count, p.Hosts, report.Cost)
	for rank, r := range report.Ranks {
		steps := make([]string, len(r.Steps))
		for i, s := range r.Steps {
			steps[i] = s.String()
		}
		fmt.Fprintf(out, "%d: %s\n", rank, strings.Join(steps, "; "))
	}
}

func TestTranscripts(t *testing.T) {
	for _, a := range append(Builtin(), Hierarchical(Tree, RecursiveDoubling), Hierarchical(Direct, Rabenseifner)) {
		layouts := []Params{{Size: 2}, {Size: 5, Root: 3}}
		if strings.Contains(a.Name(), "+") {
			layouts = []Params{{Size: 5, Root: 3, Hosts: []int{0, 1, 0, 1, 1}}}
		}
		var got strings.Builder
		for _, c := range collectives()[:AllgatherV] {
			for _, p := range layouts {
				if p.Collective, p.Count = c, 6; serves(a, c) {
					transcribe(t, &got, a, p)
				}
			}
		}
		path := filepath.Join("testdata", a.Name()+".txt")
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o644))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, strings.ReplaceAll(string(want), "\r\n", "\n"), got.String(), "if intended, run go test -update")
	}
}
