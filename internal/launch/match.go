package launch

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/tutti/tutti/internal/mpi"
)

// start starts MPI, unless it is plain that the library would abort.
func (o Origin) start(ctx context.Context, lib *mpi.Library) error {
	if lib.ABI == mpi.OpenMPI && !o.pmix && !lib.Initialized() &&
		(o.Launcher == Hydra || o.Launcher == MVAPICH || o.Launcher == Slurm && !o.pmi) {
		return o.mismatch(lib, "Open MPI cannot talk to it")
	}
	ctx, stop := o.watchSiblings(ctx)
	defer stop()
	return lib.Start(ctx)
}

// confirm catches a library that does not speak the launcher's protocol, and so
// makes each process a world of its own.
func (o Origin) confirm(world *mpi.Comm) error {
	switch {
	case o.Launcher == None, o.Size == world.Size, o.Size == 0 && world.Size > 1:
		return nil
	case o.Size == 0 && o.Rank == 0 && o.least <= 1 && o.understoodBy(world.Library):
		return nil // a job of one rank
	}
	return o.mismatch(world.Library, fmt.Sprintf("its world has size %d", world.Size))
}

// understoodBy reports whether an initialised library has a client for one of
// the protocols that the launcher offers.
func (o Origin) understoodBy(lib *mpi.Library) bool {
	maps, _ := os.ReadFile("/proc/self/maps")
	loaded := func(name string) bool { return bytes.Contains(maps, []byte("/"+name)) }
	switch {
	case o.pmix && (lib.ABI == mpi.OpenMPI || loaded("libpmix")):
		return true
	case o.Launcher == Cray:
		return loaded("libpals") || loaded("libalps")
	}
	return lib.ABI != mpi.OpenMPI && (o.pmi || os.Getenv("PMI_PORT") != "")
}

func (o Origin) mismatch(lib *mpi.Library, symptom string) error {
	cure := "use the library's own mpirun, or set TUTTI_MPI_LIB to the launcher's library"
	if o.Launcher == Slurm {
		cure = "give srun --mpi=pmix for Open MPI, or --mpi=pmi2 for MPICH and Intel MPI"
	}
	started := fmt.Sprintf("%d ranks", o.Size)
	if o.Size == 0 {
		started = fmt.Sprintf("this process as rank %d", o.Rank)
	}
	return fmt.Errorf("%s (%s) does not match the launcher: %s started %s, but %s; %s",
		lib.Version, lib.Path, o.Launcher, started, symptom, cure)
}
