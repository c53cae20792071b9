package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/tuning"
)

func TestSizes(t *testing.T) {
	for args, want := range map[string][]int{
		"-b 8k -e 32K -f 2":      {8 << 10, 16 << 10, 32 << 10},
		"-b 0.5M -e 1G -f 1024":  {512 << 10, 512 << 20},
		"-b 1M -e 3M":            {1 << 20, 2 << 20, 3 << 20},
		"-b 8 -e 24 -i 8":        {8, 16, 24},
		"-b 8 -e 24 -i 8 -f 1":   {8, 16, 24},
		"-b 0 -e 4 -f 2":         {0, 1, 2, 4},
		"-b 16 -e 40 -f 1.5":     {16, 24, 36},
		"-e 32":                  {8, 16, 32},
		"-e 4":                   {4},
		"-b 128MiB":              {128 << 20},
		"--sizes 8B,1kb,.25g,1T": {8, 1 << 10, 256 << 20, 1 << 40},
	} {
		var f sizeFlags
		f.register(pflag.NewFlagSet("", pflag.ContinueOnError))
		require.NoError(t, f.set.Parse(strings.Fields(args)))
		got, err := f.sizes()
		require.NoError(t, err, args)
		assert.Equal(t, want, got, args)
	}
}

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"8", "0.5M", "1X", "1e9", "-1", "1KiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second size
		if first.Set(text) != nil {
			return
		}
		require.True(t, first >= 0 && first <= maxSize)
		require.NoError(t, second.Set(first.String()))
		require.Equal(t, first, second)
	})
}

func TestWinnersNeedAClearLead(t *testing.T) {
	var points []result.Point
	for i, us := range []float64{1.5, 0.5, 0.5, 0.97, 0.5} {
		at := result.Point{Case: result.Case{Subject: "allreduce"}, Count: 4 << i, Contender: "tutti", Micros: 1, Low: 1, High: 1}
		named := at
		named.Contender, named.Micros, named.High, named.Speedup = "direct", us, us, map[string]float64{"tutti": 1 / us}
		points = append(points, at, named)
	}
	assert.Equal(t, []tuning.Entry{
		{Collective: "allreduce", Ranks: 4, Hosts: 1, MinBytes: 25, MaxBytes: 96, Algorithm: "direct"},
		{Collective: "allreduce", Ranks: 4, Hosts: 1, MinBytes: 193, MaxBytes: 256, Algorithm: "direct"},
	}, winners(points, 4, 1))
}
