package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/gpufake"
	"github.com/tutti/tutti/internal/ranktest/suite"
)

func TestGPUContendersAreChecked(t *testing.T) {
	gpufake.Install(t, &gpufake.Machine{GPUs: 2})
	for _, subject := range suite.Pick([]string{"allreduce", "reduce", "reduce-scatter", "broadcast", "allgather", "alltoall"}, []string{"allreduce"}) {
		f := measure(t, subject+" --via gpu,gpu-host,gpu-nccl --vs nccl,gpu-copy -d float,bfloat16 --sizes 64,64K")
		contenders := map[string]bool{}
		for _, p := range f.Points {
			contenders[p.Contender] = true
			require.Zero(t, p.Wrong, "%s by %s", subject, p.Contender)
		}
		require.Len(t, contenders, 5, subject)
	}
	require.Equal(t, "gpu", measure(t, "pingpong --gpu --sizes 1K").Points[0].Contender)
}
