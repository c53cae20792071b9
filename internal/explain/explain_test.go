package explain

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
)

func ExampleText() {
	_ = Text(os.Stdout, schedule.Rabenseifner, schedule.Params{Size: 2, Count: 8})
	// Output:
	// allreduce by rabenseifner: 2 ranks, count 8
	// 2 rounds, 4 messages, 16 elements sent
	// in rank order; rank 1 gets (0+1)
	//
	// round 1
	//   rank 0: send(1, src[4:8]); dst[0:4] = src[0:4] + recv(1)
	//   rank 1: send(0, src[0:4]); dst[4:8] = recv(0) + src[4:8]
	//
	// round 2
	//   rank 0: send(1, dst[0:4]); dst[4:8] = recv(1)
	//   rank 1: send(0, dst[4:8]); dst[0:4] = recv(0)
}

func TestArrowsFollowTheMessages(t *testing.T) {
	report, err := schedule.Check(schedule.RecursiveDoubling, schedule.Params{Size: 3, Count: 5})
	require.NoError(t, err)
	assert.ElementsMatch(t, []arrow{
		{from: 1, to: 0, sent: 1, received: 1, count: 5, partial: true},
		{from: 2, to: 0, sent: 1, received: 1, count: 5, partial: true},
		{from: 0, to: 2, sent: 2, received: 2, count: 5, partial: true},
		{from: 0, to: 1, sent: 2, received: 2, count: 5},
	}, arrows(report, true))
}

func TestEveryCollectiveCanBeShown(t *testing.T) {
	for c := schedule.Allreduce; c <= schedule.AlltoallV; c++ {
		for _, p := range []schedule.Params{{Size: 1}, {Size: 3, Root: 2, Count: 4, Hosts: []int{0, 1, 1}}} {
			p.Collective = c
			var text, svg bytes.Buffer
			require.NoError(t, Text(&text, schedule.Direct, p))
			require.NoError(t, Picture(&svg, "svg", schedule.Direct, p))
			assert.Contains(t, text.String(), c.String()+" by direct")
			assert.Contains(t, svg.String(), c.String()+" by direct")
		}
	}
}

func TestPNGGrowsWithRanksAndRounds(t *testing.T) {
	size := func(ranks int) (width, height int) {
		var file bytes.Buffer
		require.NoError(t, Picture(&file, "PNG", schedule.Ring, schedule.Params{Size: ranks, Count: ranks}))
		config, err := png.DecodeConfig(&file)
		require.NoError(t, err)
		return config.Width, config.Height
	}
	smallWidth, smallHeight := size(2)
	width, height := size(5)
	assert.Greater(t, width, smallWidth)
	assert.Greater(t, height, smallHeight)
}

type renamed struct {
	schedule.Algorithm
	name string
}

func (r renamed) Name() string { return r.name }

func TestANameStaysTextInSVG(t *testing.T) {
	const name = `<b>&"mine"`
	var file bytes.Buffer
	require.NoError(t, Picture(&file, "svg", renamed{schedule.Tree, name}, schedule.Params{Size: 2, Count: 1}))
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(file.Bytes(), &svg))
	assert.Contains(t, svg.Texts, "allreduce by "+name+": 2 ranks, count 1")
	assert.Contains(t, file.String(), "Arial,Helvetica,sans-serif")
}

func TestRefusals(t *testing.T) {
	require.ErrorContains(t, Picture(io.Discard, "gif", schedule.Tree, schedule.Params{Size: 2}), "valid ones are svg, png")
	require.ErrorContains(t, Picture(io.Discard, "svg", schedule.Tree, schedule.Params{Size: 33}), "the limit is 32")
	require.ErrorContains(t, Text(io.Discard, schedule.Tree, schedule.Params{Size: 257}), "the limit is 256")
	require.ErrorIs(t, Text(io.Discard, schedule.Bruck, schedule.Params{Size: 2}), schedule.ErrUnsupported)
}
