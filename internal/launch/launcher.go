package launch

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"iter"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tutti/tutti/internal/launch/control"
)

// SignalEcho is how soon after an interrupt another counts as the same one.
// timeout(1), for one, signals its child and then the child's group.
const SignalEcho = 250 * time.Millisecond

// Launcher is a kind of program that starts ranks.
type Launcher string

// The launchers that are told apart.
const (
	None    Launcher = ""
	Tutti   Launcher = "tutti run"
	OpenMPI Launcher = "Open MPI's mpirun"
	Hydra   Launcher = "Hydra (the mpirun of MPICH and Intel MPI)"
	MVAPICH Launcher = "MVAPICH's mpirun_rsh"
	Cray    Launcher = "Cray's mpiexec or aprun"
	Slurm   Launcher = "Slurm's srun"
	Other   Launcher = "a PMI launcher"
)

// Origin is what the environment says about how a process was started.
type Origin struct {
	Launcher Launcher
	// Rank and Size are the launcher's figures. Size is 0 if it gives none.
	Rank, Size int
	// least is a lower bound of the size, for a launcher that gives none.
	least int
	// pmix and pmi say which start-up protocols the launcher offers to MPI.
	pmix, pmi bool
}

// localSizes names the variables that count the ranks of this machine.
var localSizes = map[Launcher]string{Hydra: "MPI_LOCALNRANKS", Cray: "PALS_LOCAL_SIZE"}

// envClaim holds "launch:pid" of the process that is the rank. That process's
// children inherit the launcher's variables, and this one tells them to ignore
// those. A child that is a launcher starts another launch, so its ranks do not.
const envClaim = "TUTTI_CLAIMED"

// origin is read at start-up, so that the claim precedes any child process.
var origin = func() Origin {
	o, claim := readOrigin(os.Getenv, os.Getpid(), ancestors)
	if o.Launcher == Hydra && !o.pmix && os.Getenv("PMIX_NAMESPACE") != "" {
		// These are an outer launcher's, and MPICH 5 refuses to choose between two protocols.
		os.Unsetenv("PMIX_NAMESPACE")
		os.Unsetenv("PMIX_RANK")
		claim = launchID(os.Getenv) + ":" + strconv.Itoa(os.Getpid())
	}
	if claim != "" {
		os.Setenv(envClaim, claim)
	}
	return o
}()

// Started returns how this process was started.
func Started() Origin { return origin }

func readOrigin(getenv func(string) string, pid int, ancestors iter.Seq[ancestor]) (o Origin, claim string) {
	sign, starter := nearest(getenv, ancestors)
	if sign.launcher == None || sign.launcher == Slurm && slurmShell(getenv, ancestors) {
		return Origin{}, ""
	}
	launch, earlier := launchID(getenv)+":", getenv(envClaim)
	claim = launch + strconv.Itoa(pid)
	// Two launches by Hydra may have the same variables, but a claim that the
	// launcher has inherited is to a place in an outer one.
	outer := starter.launcher != None && starter.getenv(envClaim) == earlier
	if strings.HasPrefix(earlier, launch) && earlier != claim && !outer {
		return Origin{}, ""
	}
	o = Origin{Launcher: sign.launcher, pmi: getenv("PMI_RANK") != ""}
	namespace := getenv("PMIX_NAMESPACE")
	o.pmix = getenv("PMIX_RANK") != "" && (namespace == "" || namespace != starter.getenv("PMIX_NAMESPACE"))
	// Ranks that reach their launcher through a port have PMI_ID for PMI_RANK.
	o.Rank, _ = strconv.Atoi(cmp.Or(getenv(sign.rank), getenv("PMI_ID")))
	if o.Size, _ = strconv.Atoi(getenv(sign.size)); o.Size == 0 {
		o.least, _ = strconv.Atoi(getenv(localSizes[sign.launcher]))
	}
	return o, claim
}

// launchID digests the variables that tell one launch of one rank from another.
// MPI_Init sets none of them.
func launchID(getenv func(string) string) string {
	digest := fnv.New64a()
	for _, name := range []string{
		control.EnvJob, "OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE", "PMI_FD", "PMI_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID",
		"PALS_APID", "ALPS_APP_ID",
	} {
		fmt.Fprintln(digest, getenv(name))
	}
	return strconv.FormatUint(digest.Sum64(), 36)
}
