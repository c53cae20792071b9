package launch

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// watchSiblings returns a context that ends if a rank of this machine exits
// before it has called MPI_Init. Hydra takes such a process for one that does
// not use MPI, and would leave the others waiting in MPI_Init for ever.
func (o Origin) watchSiblings(ctx context.Context) (context.Context, func()) {
	proxy, _ := launcherProcess(Hydra)
	local, err := strconv.Atoi(os.Getenv("MPI_LOCALNRANKS"))
	if o.Launcher != Hydra || proxy == 0 || err != nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		// The proxy may still be starting ranks, so only a count that is short
		// and stays the same three times running means a loss.
		for last, same := []int(nil), 0; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(700 * time.Millisecond):
			}
			ranks := childRanks(proxy)
			if same++; !slices.Equal(ranks, last) {
				last, same = ranks, 1
			}
			if same >= 3 && len(ranks) < local && slices.Contains(ranks, o.Rank) {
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

// childRanks returns the sorted PMI_RANK values of a process's living children.
func childRanks(parent int) (ranks []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range stats {
		if pid, _ := strconv.Atoi(filepath.Base(folder)); parentOf(pid) != parent {
			continue
		}
		environ, _ := os.ReadFile(filepath.Join(folder, "environ"))
		for entry := range bytes.SplitSeq(environ, []byte{0}) {
			if value, ok := strings.CutPrefix(string(entry), "PMI_RANK="); ok {
				rank, _ := strconv.Atoi(value)
				ranks = append(ranks, rank)
			}
		}
	}
	slices.Sort(ranks)
	return ranks
}
