package control

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// DefaultGrace is how long the ranks of a failed job have to save their work, as
// under Slurm and Kubernetes.
const DefaultGrace = 30 * time.Second

// ReadGrace returns TUTTI_GRACE, or otherwise if that is unset.
func ReadGrace(otherwise time.Duration) (time.Duration, error) {
	value := strings.TrimSpace(os.Getenv("TUTTI_GRACE"))
	if value == "" {
		return otherwise, nil
	}
	grace, err := time.ParseDuration(value)
	if err != nil || grace < 0 {
		return 0, fmt.Errorf("TUTTI_GRACE is %q; give a duration that is not negative, with its unit, such as 10s or 2m", value)
	}
	return grace, nil
}

// Outcome is how a Run ended.
type Outcome uint8

// The outcomes, from best to worst.
const (
	Well     Outcome = iota
	Shutdown         // the program ended Run's context
	Failure
)

// Verdict is one rank's view of a Run, or that of all.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	// Culprit is the rank that left the Run first, unless that went well.
	Culprit int `json:"culprit"`
}

// Combine returns the worst of the verdicts, which are in rank order. Among equals it
// prefers that of a rank that blames itself.
func Combine(verdicts []Verdict) Verdict {
	worst := slices.MaxFunc(verdicts, func(a, b Verdict) int { return cmp.Compare(a.Outcome, b.Outcome) })
	for rank, v := range verdicts {
		if v.Outcome == worst.Outcome && v.Culprit == rank {
			return v
		}
	}
	return worst
}
