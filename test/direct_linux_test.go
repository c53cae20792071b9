package test

import "testing"

func TestDirectTransfers(t *testing.T) {
	var launchers []launcher
	for _, library := range []string{"openmpi4", "openmpi5", "ucx", "mpich4", "mpich5", "intel", "abi"} {
		launchers = append(launchers, mpirun(library).onlyMPI())
	}
	each(t, launchers, func(t *testing.T, l launcher) { play(t, l, 2, "direct").succeeds() })
}

func TestWorkWithinAHostOverlapsWithTrafficBetweenHosts(t *testing.T) {
	play(t, openMPI, 3, "-hosts", "a,a,b", "overlaps").succeeds()
}

func TestALongStartSendArrivesWhileItsProcessIsStopped(t *testing.T) {
	play(t, tuttiRun, 2, "pulls").succeeds()
	play(t, tuttiRun, 2, "no-pulls").succeeds()
}
