package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// localRanks returns how many ranks the launcher started on this machine, or 0,
// and the variable that holds each one's number.
func (o Origin) localRanks() (count int, variable string) {
	switch o.Launcher {
	case OpenMPI:
		count, _ = strconv.Atoi(os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE"))
		return count, "OMPI_COMM_WORLD_RANK"
	case Hydra:
		count, _ = strconv.Atoi(os.Getenv("MPI_LOCALNRANKS"))
		return count, "PMI_RANK"
	case Slurm:
		return strings.Count(os.Getenv("SLURM_GTIDS"), ",") + 1, "SLURM_PROCID"
	default:
		return 0, ""
	}
}

// watchSiblings returns a context that ends if a rank of this machine exits
// before it has called MPI_Init. Launchers take such a process for one that does
// not use MPI, and leave the others waiting in MPI_Init for ever.
func (o Origin) watchSiblings(ctx context.Context) (context.Context, func()) {
	daemon, _ := launcherProcess(o.Launcher)
	local, variable := o.localRanks()
	if daemon == 0 || local < 2 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		// The daemon may still be starting ranks, however long that takes. So a short count
		// means a loss only if the daemon had nothing to do before and after it, twice in a
		// row. MPICH's spins instead of resting once a rank has exited, and shows that by
		// using far more processor time than a start takes.
		const period, spinTicks = 250 * time.Millisecond, 20
		for before, rested, since := []int(nil), false, 0; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(period):
			}
			rests := atRest(daemon)
			ranks := childRanks(daemon, variable)
			rests = rests && atRest(daemon)
			if !slices.Equal(ranks, before) {
				before, rested, since = ranks, false, processorTicks(daemon)
			}
			idle := rests && rested || o.Launcher == Hydra && processorTicks(daemon)-since >= spinTicks
			if rested = rests; idle && len(ranks) < local && slices.Contains(ranks, o.Rank) {
				// The first rank to give up gets the others killed before they can do this.
				unlinkMPIMemory(children(daemon)...)
				cancel(o.absent(ranks, local))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// absent describes the loss of one of the local ranks, given those that live.
func (o Origin) absent(alive []int, local int) error {
	for rank := range o.Size {
		if local == o.Size && !slices.Contains(alive, rank) {
			return &LostError{Rank: rank, Reason: fmt.Sprintf("rank %d exited without joining the job", rank)}
		}
	}
	return fmt.Errorf("a rank of this machine exited without joining the job: of %d, only ranks %v remain", local, alive)
}

// atRest reports whether all threads of a process wait for events, rather than for a
// core, a disk or SIGCONT.
func atRest(pid int) bool {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		id, _ := strconv.Atoi(thread.Name())
		state, _ := status(id)
		return state != "S"
	})
}

// childRanks returns the sorted values of a variable in a process's living
// children, or nil if one of them cannot be examined or has yet to start its program.
func childRanks(parent int, variable string) (ranks []int) {
	launcher, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", parent))
	for _, folder := range children(parent) {
		program, _ := os.Readlink(filepath.Join(folder, "exe"))
		environ, err := os.ReadFile(filepath.Join(folder, "environ"))
		if err != nil || len(environ) == 0 || program == launcher {
			return nil
		}
		for entry := range strings.SplitSeq(string(environ), "\x00") {
			if value, ok := strings.CutPrefix(entry, variable+"="); ok {
				rank, _ := strconv.Atoi(value)
				ranks = append(ranks, rank)
			}
		}
	}
	slices.Sort(ranks)
	return ranks
}

// children returns the folders in /proc of a process's living children.
func children(parent int) []string {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(folders, func(folder string) bool {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		state, itsParent := status(pid)
		return itsParent != parent || state == "Z"
	})
}
