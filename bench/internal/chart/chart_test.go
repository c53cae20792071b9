package chart

import (
	"fmt"
	"image/color"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/result"
)

// launch has each contender at 8 B and 1 KiB, in a time that is the ranks plus the size.
func launch(label, start string, ranks int, contenders ...string) Source {
	f := &result.File{Ranks: ranks, Hosts: 1, Start: start}
	for _, name := range contenders {
		for _, bytes := range []int{8, 1024} {
			us := float64(ranks + bytes)
			f.Points = append(f.Points, result.Point{
				Case: result.Case{Subject: "allreduce", Type: "float", Op: "sum", Root: -1}, Contender: name, Bytes: bytes, Micros: us, Low: us, High: us,
			})
		}
	}
	return Source{Label: label, File: f}
}

func TestFilesOfOneFamilyMakeOneCurveAgainstRanks(t *testing.T) {
	all, err := panels(Latency, []Source{
		launch("old-4", "", 4, "a"), launch("old-8", "", 8, "a"), launch("new-4", "", 4, "a"), launch("new-8", "", 8, "a"),
	}, Options{ByRanks: true})
	require.NoError(t, err)
	require.Len(t, all, 2)
	assert.Equal(t, "allreduce float sum, 1 KiB", all[1].title)
	require.Len(t, all[1].curves, 2)
	assert.Equal(t, "new-N: a", all[1].curves[1].String())
	assert.Equal(t, []sample{{4, 1028, 1028, 1028}, {8, 1032, 1032, 1032}}, all[1].curves[1].points)
}

func TestAModelIsDashedInItsMeasurementsColour(t *testing.T) {
	measured := launch("run", "", 4, "tree", "nccl")
	measured.File.Points[2].Algorithm, measured.File.Points[3].Algorithm = "ring", "ring"
	all, err := panels(Latency, []Source{measured, launch("model", result.Modelled, 4, "ring(k=2)", "star", "tree")}, Options{})
	require.NoError(t, err)
	order, ink := inks(all)
	var legend []string
	for _, id := range order {
		line, _ := pens(id, ink[id])
		legend = append(legend, fmt.Sprint(id, " ", ink[id], " ", len(line.Dashes) > 0))
	}
	assert.Equal(t, []string{"tree 0 false", "tree (model) 0 true", "nccl 1 false", "ring(k=2) (model) 1 true", "star (model) 2 true"}, legend)
}

func TestNoTwoCurvesLookAlike(t *testing.T) {
	for i := range maxCurves {
		for j := range i {
			_, first := pens(identity{}, i)
			_, second := pens(identity{}, j)
			a, b := first.Color.(color.NRGBA), second.Color.(color.NRGBA)
			distance := math.Hypot(math.Hypot(float64(a.R)-float64(b.R), float64(a.G)-float64(b.G)), float64(a.B)-float64(b.B))
			assert.Greater(t, distance, map[bool]float64{true: 50, false: 0}[i < 40], "curves %d and %d", j, i)
		}
	}
}
