package replay_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/balance/replay"
)

// idle stands for a balancer of your own.
type idle string

func (name idle) Name() string { return string(name) }

func (idle) Place(p balance.Problem) (to []int, err error) {
	for _, t := range p.Tasks {
		to = append(to, t.Rank)
	}
	return to, nil
}

// This is a whole program: "prog --using all loads.*.json" compares its balancer with the built-in ones.
func ExampleMain() {
	replay.Main(idle("mine"))
}

func run(t *testing.T, own balance.Balancer, flags ...string) (string, error) {
	files, err := filepath.Glob("../../internal/loadfile/testdata/sample.*.json")
	require.NoError(t, err)
	var out strings.Builder
	cmd := replay.Command(own)
	cmd.SetArgs(append(flags, files...))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err = cmd.Execute()
	return out.String(), err
}

func TestComparison(t *testing.T) {
	out, err := run(t, idle("mine"), "--using", "MINE,auto,nearby")
	require.NoError(t, err)
	assert.Equal(t, `phase 0, of 0, 1
ranks: 3; hosts: 2; tasks: 4, of which 3 can move; least conceivable imbalance: 0.0909

balancer  imbalance  moved  to other hosts  bytes between ranks  between hosts
(none)    2.0000     0      0               8                    0
mine      2.0000     0      0               8                    0
nearby    0.0909     2      1               4096                 0

best: nearby
imbalance 2.0000 -> 0.0909, 2 moved
`, out)
}

func TestPhase(t *testing.T) {
	out, err := run(t, idle("mine"), "--phase", "1")
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(out, "\nimbalance 0.0909 -> 0.0909, 0 moved\n"), out)
}

func TestPlot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "loads.svg")
	_, err := run(t, idle("<a&b>"), "--using", "all", "--plot", path)
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	assert.Contains(t, svg.Texts, "phase 0, refine: imbalance 2.0000 to 0.0909, 2 moved")
	assert.Contains(t, svg.Texts, "phase 0, <a&b>: imbalance 2.0000 to 2.0000, 0 moved")
}

func TestMistakes(t *testing.T) {
	for flag, says := range map[string]string{
		"--using=greedy": `no balancer "greedy": choose from auto, all, refine, nearby, gossip, mine`,
		"--using=":       "names no balancer",
		"--phase=-1":     "cannot be negative",
		"--phase=5":      "has no phase 5; it has 0, 1",
		"--plot=a.txt":   "must end in .svg, .png or .pdf",
	} {
		_, err := run(t, idle("mine"), flag)
		assert.ErrorContains(t, err, says)
	}
	for says, b := range map[string]balance.Balancer{"is nil": nil, `"Refine" is taken`: idle("Refine"), `"all" is taken`: idle("all")} {
		_, err := run(t, b)
		assert.ErrorContains(t, err, says)
	}
}
