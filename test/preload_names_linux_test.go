package test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

func TestPreloadedRanksMayDifferInTheirUseOfPMPI(t *testing.T) {
	aloneIfLong(t)
	run := func(t *testing.T, l launcher, ranks int) {
		l = l.with("ROUNDS=100", "SCRATCH_FILE="+filepath.Join(t.TempDir(), "file"))
		command := inC(t, l, "shuffled", "collectives", "subsets", "attributes", "pending", "threads", "churn", "files")
		out := start(t, l, ranks, preloaded(t, command...)...).succeeds()
		assertServed(t, out, "MPI_Allreduce", "MPI_Bcast")
		assert.Contains(t, out, "PMPI_ name")
	}
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) { run(t, l, 2) })
	if suite.Long() {
		run(t, openMPI, 3)
	}
}

func TestPreloadedPathChangesOnlyWhenAllRanksAgree(t *testing.T) {
	aloneIfLong(t)
	command := preloaded(t, inC(t, openMPI, "turns")...)
	assert.Regexp(t, `MPI_Allreduce +3 +\S+ +2 +1 +PMPI_ name: 1\n`, start(t, openMPI, 3, command...).succeeds())
	assert.Regexp(t, `MPI_Allreduce +3 +\S+ +3 +0 `, start(t, openMPI, 4, inPairs(command...)...).succeeds(), "across hosts")
}

func TestPreloadedRanksMayDifferInTheirFortranBinding(t *testing.T) {
	aloneIfLong(t)
	eachMPI(t, []launcher{openMPI, mpich, mpirun("openmpi5")}, func(t *testing.T, l launcher) {
		line := fmt.Sprintf(`[ $rank = 0 ] && set -- %q`, inFortran(t, l, "F08"))
		assertAllServed(t, start(t, l, 2, preloaded(t, byRank(line, inFortran(t, l, "MODULE"))...)...).succeeds())
	})
}

func TestPreloadedBesideAProfilingToolOnOneRank(t *testing.T) {
	aloneIfLong(t)
	tool := compiled(t, openMPI, "libtool.so", "tool/tool.c", "-O2", "-shared", "-fPIC")
	for _, order := range []string{tool + ":$LD_PRELOAD", "$LD_PRELOAD:" + tool} {
		line := fmt.Sprintf(`[ $rank = 1 ] && LD_PRELOAD="%s"`, order)
		out := start(t, openMPI, 2, preloaded(t, byRank(line, inC(t, openMPI, "unserved", "collectives", "turns")...)...)...).succeeds()
		assertServed(t, out, "MPI_Allreduce", "MPI_Bcast")
		assert.Regexp(t, `the tool saw [1-9]`, out)
	}
}

func TestPreloadedBesideAToolWithAThread(t *testing.T) {
	aloneIfLong(t)
	line := fmt.Sprintf(`LD_PRELOAD="$LD_PRELOAD:%s"`, compiled(t, openMPI, "libmonitor.so", "tool/monitor.c", "-shared", "-fPIC", "-pthread"))
	assertServed(t, start(t, openMPI, 2, preloaded(t, byRank(line, inC(t, openMPI, "threads")...)...)...).succeeds(), "MPI_Allreduce")
}

func TestPreloadedCallsMayReturnElsewhere(t *testing.T) {
	aloneIfLong(t)
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) {
		assertServed(t, start(t, l, 2, preloaded(t, inC(t, l, "exits", "once")...)...).succeeds(), "MPI_Allreduce")
	})
}
