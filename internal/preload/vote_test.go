package preload

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/preload/rules"
)

func TestAnyNumberOfYesesOutvotesTheRest(t *testing.T) {
	const ranks = 1024
	for i, e := range elements {
		for _, op := range rules.Ops {
			no, yes := ballots(op.Kernel, e.size)
			if no == nil || !rules.Reduces(e.class, op.Kernel) {
				continue
			}
			result := slices.Clone(no)
			cast := func(ballot []byte) {
				at := memory.Start(result)
				Element(i).combine(op.Kernel)(at, at, at, memory.Start(ballot), 1)
			}
			cast(no)
			assert.Equal(t, no, result, "%s of %v", op.Name, e.layout)
			for range ranks {
				cast(yes)
				cast(no)
				require.NotEqual(t, no, result, "%s of %v", op.Name, e.layout)
			}
		}
	}
}

func TestNoServedKernelHasStages(t *testing.T) {
	for _, e := range elements {
		for _, op := range rules.Ops {
			if rules.Reduces(e.class, op.Kernel) {
				k, err := e.layout.Kernel(op.Kernel)
				require.NoError(t, err)
				assert.True(t, k.Widen == nil && k.Finish == nil, "lanes only combine, but %s of %v needs more", op.Name, e.layout)
			}
		}
	}
}
