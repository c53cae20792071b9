package test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

// TestThreadsUnderUCX relies on Debian's Open MPI being 4.1.6 or older, and so
// telling UCX of one thread at MPI_THREAD_SERIALIZED.
func TestThreadsUnderUCX(t *testing.T) {
	t.Parallel()
	const serialized, multiple = "2", "3"
	need(t, "Open MPI 4.1.6 or older", "sh", "-c", `mpirun.openmpi --version | grep -q ' 4\.1\.[0-6]$'`)
	ucx := []string{"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any"}
	plain, old, mended := openMPI.onlyMPI(), openMPI.onlyMPI().with(ucx...), mpirun("openmpi5").onlyMPI().with(ucx...)

	assert.Contains(t, play(t, old, 2, "level").succeeds(), "thread level "+multiple)
	const cure = "ask for MPI_THREAD_MULTIPLE"
	assert.Contains(t, play(t, old, 2, "threads", serialized, "other").fails(), cure)
	if !suite.Long() {
		return
	}

	assert.Contains(t, play(t, plain, 2, "level").succeeds(), "thread level "+serialized)
	assert.Contains(t, play(t, mended, 2, "level").succeeds(), "thread level "+serialized)
	assert.Contains(t, play(t, old, 2, "threads", serialized, "same", "other").fails(), cure)
	play(t, old, 2, "threads", serialized, "same", "same").succeeds()
	play(t, old, 2, "threads", multiple, "other").succeeds()
	play(t, plain, 2, "threads", serialized, "other").succeeds()
}
