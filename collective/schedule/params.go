package schedule

import (
	"fmt"
	"math"
	"strings"
)

var collectiveNames = [...]string{
	"allreduce", "reduce", "reduce-scatter", "scan", "exclusive-scan", "barrier", "broadcast",
	"allgather", "gather", "scatter", "alltoall", "allgatherv", "gatherv", "scatterv", "alltoallv",
}

// String returns the collective's name in lower case, such as "reduce-scatter".
func (c Collective) String() string {
	if int(c) < len(collectiveNames) {
		return collectiveNames[c]
	}
	return fmt.Sprintf("collective(%d)", uint8(c))
}

// ParseCollective is the inverse of [Collective.String]. It ignores letter case,
// hyphens and underscores, so "all_reduce" and "ReduceScatter" are names too.
func ParseCollective(name string) (Collective, error) {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	for c, known := range collectiveNames {
		if strings.EqualFold(bare(name), bare(known)) {
			return Collective(c), nil
		}
	}
	return 0, fmt.Errorf("unknown collective %q: valid ones are %s", name, strings.Join(collectiveNames[:], ", "))
}

// Reduces reports whether the collective combines elements with an op.
func (c Collective) Reduces() bool { return c <= ExclusiveScan }

// Rooted reports whether the collective depends on [Params].Root.
func (c Collective) Rooted() bool {
	return c == Reduce || c == Broadcast || c == Gather || c == Scatter || c == GatherV || c == ScatterV
}

// Uneven reports whether the collective takes a count for each rank.
func (c Collective) Uneven() bool { return c >= AllgatherV }

// Lengths returns the number of elements in the rank's Src and Dst.
func (p Params) Lengths() (src, dst int) {
	all := p.Size * p.Count
	switch p.Collective {
	case Allreduce, Scan, ExclusiveScan:
		return p.Count, p.Count
	case Reduce:
		return p.Count, p.onRoot(p.Count)
	case ReduceScatter:
		return all, p.Count
	case Broadcast:
		return 0, p.Count
	case Allgather:
		return p.Count, all
	case Gather:
		return p.Count, p.onRoot(all)
	case Scatter:
		return p.onRoot(all), p.Count
	case Alltoall:
		return all, all
	case AllgatherV:
		return p.RecvCounts[p.Rank], sum(p.RecvCounts)
	case GatherV:
		return p.SendCounts[p.Root], p.onRoot(sum(p.RecvCounts))
	case ScatterV:
		return p.onRoot(sum(p.SendCounts)), p.RecvCounts[p.Root]
	case AlltoallV:
		return sum(p.SendCounts), sum(p.RecvCounts)
	}
	return 0, 0
}

// Inputs returns how many ranks, from rank 0 up, contribute to the rank's result of a reduction.
func (p Params) Inputs() int {
	switch p.Collective {
	case Scan:
		return p.Rank + 1
	case ExclusiveScan:
		return p.Rank
	default:
		return p.Size
	}
}

// InPlace returns where the rank's Src and Dst begin in their common array when
// the call is in place. It reports false if they may not overlap on this rank.
func (p Params) InPlace() (srcOffset, dstOffset int, ok bool) {
	if p.Collective.Rooted() && p.Rank != p.Root {
		return 0, 0, false
	}
	switch p.Collective {
	case Allreduce, Reduce, Scan, ExclusiveScan, Alltoall:
		return 0, 0, true
	case ReduceScatter, Scatter:
		return 0, p.Rank * p.Count, true
	case Allgather, Gather:
		return p.Rank * p.Count, 0, true
	}
	return 0, 0, false
}

func (p Params) onRoot(n int) int {
	if p.Rank != p.Root {
		return 0
	}
	return n
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// maxElements bounds a buffer's length, so that no offset in Work overflows.
const maxElements = math.MaxInt >> 7

// validate takes constant time, except for the uneven collectives.
func (p Params) validate() error {
	switch {
	case p.Collective > AlltoallV:
		return fmt.Errorf("unknown %v", p.Collective)
	case p.Size < 1:
		return fmt.Errorf("%d ranks: need at least 1", p.Size)
	case p.Rank < 0 || p.Rank >= p.Size:
		return fmt.Errorf("rank %d is not among %d ranks", p.Rank, p.Size)
	case p.Root < 0 || p.Root >= p.Size:
		return fmt.Errorf("root %d is not among %d ranks", p.Root, p.Size)
	case p.Count < 0 || p.Count > maxElements/p.Size:
		return fmt.Errorf("count %d is not between 0 and %d", p.Count, maxElements/p.Size)
	case p.Hosts != nil && len(p.Hosts) != p.Size:
		return fmt.Errorf("hosts of %d ranks are given for %d ranks", len(p.Hosts), p.Size)
	case p.Collective.Uneven():
		return p.validateCounts()
	}
	return nil
}

func (p Params) validateCounts() error {
	c, root := p.Collective, p.Rank == p.Root
	if c != AllgatherV && (c != ScatterV || root) {
		if err := validateCounts("SendCounts", p.SendCounts, p.Size); err != nil {
			return err
		}
	}
	if c != GatherV || root {
		return validateCounts("RecvCounts", p.RecvCounts, p.Size)
	}
	return nil
}

func validateCounts(field string, counts []int, size int) error {
	if len(counts) != size {
		return fmt.Errorf("%s has %d entries for %d ranks", field, len(counts), size)
	}
	for rank, n := range counts {
		if n < 0 || n > maxElements/size {
			return fmt.Errorf("%s[%d] is %d, not between 0 and %d", field, rank, n, maxElements/size)
		}
	}
	return nil
}
