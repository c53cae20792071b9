package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench"
)

func TestOneRoundIsProvedAndRacesWithoutAWrongElement(t *testing.T) {
	require.NoError(t, prove(oneRound{}))

	var out strings.Builder
	root := new(cobra.Command)
	root.AddCommand(bench.Commands(oneRound{})...)
	root.SetOut(&out)
	root.SetArgs(strings.Fields("bench allreduce --algo all --ranks 3 --sizes 4K -d float,bfloat16 -n 1"))
	require.NoError(t, root.Execute())
	assert.Regexp(t, `4 KiB +one-round +one-round +2 +8192 `, out.String())
}
