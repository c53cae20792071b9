package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench"
)

func run(t *testing.T, line string) string {
	var out strings.Builder
	root := new(cobra.Command)
	root.AddCommand(bench.Commands(oneRound{}, swing{row: 16})...)
	root.SetOut(&out)
	root.SetArgs(strings.Fields(line))
	require.NoError(t, root.Execute())
	return out.String()
}

func TestOneRoundIsProvedAndRacesWithoutAWrongElement(t *testing.T) {
	require.NoError(t, prove(oneRound{}))
	out := run(t, "bench allreduce --algo all --ranks 3 --sizes 4K -d float,bfloat16 -n 1")
	assert.Regexp(t, `4 KiB +one-round +one-round +2 +8192 `, out)
	assert.Contains(t, out, "swing(row=16) is not timed")
}

func TestSwingBeatsRecursiveDoublingOnATorusOnly(t *testing.T) {
	require.NoError(t, prove(swing{row: 4}))
	const race = "model allreduce --algo recursive-doubling,swing(row=8) --ranks 64 --sizes 8,4K,256K "
	assert.Contains(t, run(t, race+"--torus 8x8"), "fastest: swing(row=8) from 8 B\n")
	assert.Regexp(t, `8 B +12.06 +12.06\n`, run(t, race+"--ranks-per-host 1"))
}
