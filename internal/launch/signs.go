package launch

import (
	"iter"
	"slices"

	"github.com/tutti/tutti/internal/launch/control"
)

// sign holds the names of the variables by which a launcher is known.
type sign struct {
	launcher           Launcher
	marker, rank, size string
	// launch changes with each launch. For launchers whose rank variables scripts
	// often imitate, it holds only what leads to the launcher.
	launch []string
}

// signs is in the order of the usual nesting, innermost first: mpirun may itself use srun.
var signs = []sign{
	{Tutti, control.EnvJob, control.EnvRank, control.EnvSize, []string{control.EnvJob}},
	{OpenMPI, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", []string{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}},
	{Hydra, "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", []string{"MPI_LOCALNRANKS", "MPI_LOCALRANKID"}},
	{MVAPICH, "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", []string{"PMI_PORT"}},
	{Slurm, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
	{Cray, "PALS_RANKID", "PALS_RANKID", "PMI_SIZE", []string{"PALS_APID"}},
	{Cray, "ALPS_APP_PE", "ALPS_APP_PE", "PMI_SIZE", []string{"ALPS_APP_ID"}},
	{Other, "PMI_RANK", "PMI_RANK", "PMI_SIZE", []string{"PMI_FD"}},
	{Other, "PMI_ID", "PMI_ID", "PMI_SIZE", []string{"PMI_PORT"}},
	{Other, "PMIX_RANK", "PMIX_RANK", "", []string{"PMIX_NAMESPACE"}},
}

// nearest returns the sign of the nearest launcher, which is zero if there is
// none, and that launcher's process, which is zero if it does not show.
//
// A process inherits the variables of every launcher above it. The nearest is the
// first ancestor that is a launcher's program, or that was started without them.
func nearest(getenv func(string) string, ancestors iter.Seq[ancestor]) (sign, ancestor) {
	present := slices.DeleteFunc(slices.Clone(signs), func(s sign) bool {
		return getenv(s.marker) == "" || s.launcher == Slurm && getenv("SLURM_STEP_ID") == ""
	})
	if len(present) == 0 {
		return sign{}, ancestor{}
	}
	for a := range ancestors {
		if i := slices.IndexFunc(present, func(s sign) bool { return s.launcher == a.launcher }); i >= 0 {
			return present[i], a
		}
		for _, s := range present {
			if slices.ContainsFunc(s.launch, func(name string) bool { return getenv(name) != "" && getenv(name) != a.getenv(name) }) {
				return s, a
			}
		}
	}
	return present[0], ancestor{}
}
