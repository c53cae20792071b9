package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

// byRank puts a line of shell, which may use $rank, before a command.
func byRank(line string, command ...string) []string {
	return append([]string{"sh", "-c", `rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; ` + line + `; exec "$@"`, "sh"}, command...)
}

// inPairs has each two ranks take themselves for a host's.
func inPairs(command ...string) []string {
	return byRank(`export TUTTI_HOST=host$((rank / 2))`, command...)
}

var servedAcrossHosts = []string{"MPI_Allreduce", "MPI_Reduce", "MPI_Bcast", "MPI_Barrier"}

func TestPreloadedAcrossPretendHosts(t *testing.T) {
	suite.OnlyLong(t)
	eachMPI(t, []launcher{openMPI, mpich, mpirun("abi")}, func(t *testing.T, l launcher) {
		out := start(t, l, 3, inPairs(preloaded(t, inC(t, l, "lengthy")...)...)...).succeeds()
		assertServed(t, out, servedAcrossHosts...)
		assert.Regexp(t, `MPI_Alltoall .* several hosts: 1`, out)
	})
}

func TestPreloadedAcrossHosts(t *testing.T) {
	suite.OnlyLong(t)
	bringUp(t, "hosts.sh")
	run := func(layout string, ranks int, scenarios ...string) string {
		command := append([]string{"env", "ROUNDS=100"}, preloaded(t, inC(t, openMPI, scenarios...)...)...)
		out := start(t, onHosts(layout), ranks, command...).succeeds()
		assertServed(t, out, servedAcrossHosts...)
		return out
	}
	even := run("2,2", 4, "collectives", "lengthy", "repeats", "subsets", "ops", "mixed", "inter", "attributes", "pending", "threads", "churn")
	assertServed(t, even, "MPI_Allgather")
	run("1,3,2", 6, "lengthy", "repeats", "subsets")
}

func TestPreloadedMismatchAcrossHosts(t *testing.T) {
	aloneIfLong(t)
	for _, odd := range suite.Pick([]int{2, 1, 3}, []int{2}) {
		l := openMPI.with(fmt.Sprint("FIRST_ODD=", odd))
		out := start(t, l, 4, inPairs(preloaded(t, inC(t, l, "mismatch")...)...)...).succeeds()
		assertHandledMismatches(t, out, 4)
		assert.Regexp(t, fmt.Sprintf(`rank \d called MPI_Allreduce\(4 of int32, Sum\), rank %d called MPI_Allreduce\(4 of int32, Max\)`, odd), out)
	}
}

func TestPreloadOnSomeRanksOnly(t *testing.T) {
	aloneIfLong(t)
	run := func(t *testing.T, l launcher, ranks int, condition string) {
		line := fmt.Sprintf(`[ %s ] && export LD_PRELOAD=%q TUTTI_PROFILE=1`, condition, libtutti(t))
		assert.Contains(t, start(t, l, ranks, byRank(line, inC(t, l, "once")...)...).succeeds(), "some ranks lack the library")
	}
	eachMPI(t, everyMPI, func(t *testing.T, l launcher) { run(t, l, 2, "$rank = 0") })
	if !suite.Long() {
		return
	}
	t.Run("a whole host, by PMIx", func(t *testing.T) {
		bringUp(t, "hosts.sh")
		run(t, onHosts("2,2,1"), 5, "$rank != 4")
		// Here a host has another's keys only once it asks for them.
		lazy := onHosts("2,2", "--mca", "pmix_base_collect_data", "0")
		run(t, lazy, 4, "$rank -lt 2")
		assertServed(t, start(t, lazy, 4, preloaded(t, inC(t, lazy, "once")...)...).succeeds(), "MPI_Allreduce")
	})
	t.Run("a whole host, by Hydra", func(t *testing.T) {
		l := mpich
		l.command = func(int) []string {
			return []string{"env", "UCX_TLS=self,sm", "mpirun.mpich", "-launcher", "fork", "-localhost", "localhost", "-hosts", "127.0.0.1,127.0.0.2", "-n", "2"}
		}
		run(t, l, 2, "$rank = 0")
	})
}

func TestPreloadLeavesOnlyGPUPointersToMPI(t *testing.T) {
	aloneIfLong(t)
	cases := []struct {
		driver, hosts string
		ranks         int
	}{{"libcuda.so.1", "0", 2}, {"libhsa-runtime64.so.1", "0", 2}, {"libcuda.so.1", "$((rank / 2))", 4}}
	for _, c := range suite.Pick(cases, cases[:1]) {
		program := inC(t, openMPI)
		driver := built(t, c.driver, func(file string) *exec.Cmd {
			return exec.Command("cc", "-shared", "-fPIC", "-Wl,-soname,"+c.driver, "-o", file, filepath.Join("testdata", "preload", "driver", "driver.c"))
		})
		// Only rank 0 has the driver from the start. The last loads it later, and gives the device's memory.
		line := fmt.Sprintf(`export TUTTI_HOST=host%s DRIVER=%q; [ $rank = 0 ] && LD_PRELOAD=$LD_PRELOAD:$DRIVER`, c.hosts, driver)
		out := start(t, openMPI, c.ranks, preloaded(t, byRank(line, append(program, "device")...)...)...).succeeds()
		assert.Regexp(t, `MPI_Allreduce +6 +\S+ +3 +3 +GPU pointer: 3\n`, out)
		calls := servedCalls
		if c.ranks > 2 {
			calls = servedAcrossHosts
		}
		for _, call := range slices.DeleteFunc(slices.Clone(calls), func(c string) bool { return c == "MPI_Allreduce" || c == "MPI_Barrier" }) {
			assert.Regexp(t, call+` +2 +\S+ +1 +1 +GPU pointer: 1\n`, out)
		}
	}
}
