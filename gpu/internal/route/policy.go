// Package route works out, once for each kind of call, how its ranks lie on GPUs, which
// path it takes and who does its arithmetic. All ranks reach the same conclusions.
package route

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
)

// Path is gpu.Path.
type Path uint8

// The paths.
const (
	Auto Path = iota
	Host
	Shared
	NCCL
)

// PathNames holds their names, in that order.
var PathNames = []string{Auto: "auto", Host: "host", Shared: "shared", NCCL: "nccl"}

func (p Path) String() string {
	if int(p) < len(PathNames) {
		return PathNames[p]
	}
	return fmt.Sprintf("Path(%d)", uint8(p))
}

// Policy holds the options that the ranks must agree on.
type Policy struct {
	Threshold                           int
	Path                                Path
	Reproducible, NCCLRounding, Ordered bool
}

func (p Policy) String() string {
	return fmt.Sprintf("path %v, threshold %d, reproducible %t, NCCL's rounding %t, stream-ordered %t",
		p.Path, p.Threshold, p.Reproducible, p.NCCLRounding, p.Ordered)
}

// Check returns what is wrong with p.
func (p Policy) Check() error {
	switch {
	case p.Path > NCCL:
		return fmt.Errorf("%v is no path; the valid ones are %s", p.Path, strings.Join(PathNames, ", "))
	case p.Threshold < 0:
		return fmt.Errorf("the threshold of %d bytes is negative", p.Threshold)
	case p.Reproducible && p.NCCLRounding:
		return errors.New("the options Reproducible and NCCLRounding contradict each other")
	}
	return nil
}

// Choose returns the path of a collective that any could run, and why.
func (b *Table) Choose(t *Team, kind schedule.Collective, payload int) (p Path, why string, err error) {
	switch {
	case b.Path == Shared && len(t.GPUs) > 1:
		return 0, "", fmt.Errorf("the shared path is forced, but the ranks are on %d GPUs", len(t.GPUs))
	case b.Path == NCCL && t.clash:
		return 0, "", errors.New("the nccl path is forced, but NCCL refuses two ranks on one card, as of different hosts or MIG instances: " +
			"give each its own NCCL_HOSTID")
	case !t.Whole.Fits():
		return Host, "the kernel cannot combine so many ranks", nil
	case scans(kind) && (b.Path == NCCL || len(t.GPUs) > 1):
		return Host, "NCCL has no scan", nil
	case b.Path != Auto:
		return b.Path, "it is forced", nil
	case len(t.GPUs) == 1:
		return Shared, "all ranks are on one GPU", nil
	case b.Library == nil:
		return Host, "some rank has no NCCL that can be used", nil
	case t.clash:
		return Host, "NCCL refuses two ranks on one card", nil
	case t.Sharing:
		return NCCL, "some ranks share a GPU, and combine first", nil
	case payload < b.Threshold:
		return Host, "the payload is below the threshold", nil
	}
	return NCCL, "the payload reaches the threshold", nil
}

func scans(kind schedule.Collective) bool {
	return kind == schedule.Scan || kind == schedule.ExclusiveScan
}
