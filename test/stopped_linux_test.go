package test

import "testing"

// Over TCP a chunk needs its sender to the last byte.
func TestAStoppedSenderDoesNotHoldACancelledReceive(t *testing.T) {
	t.Setenv("OMPI_MCA_btl", "self,tcp")
	play(t, mpirun("openmpi4").onlyMPI(), 2, "stopped").succeeds()
}
