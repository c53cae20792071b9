package engine

import (
	"fmt"
	"os"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/tuning"
)

// ReadChoice returns what TUTTI_ALGO and TUTTI_TUNING ask for.
func ReadChoice() (c Choice, err error) {
	if c.Allreduce, err = allreduceNamed(os.Getenv("TUTTI_ALGO")); err != nil {
		return c, err
	}
	if path := os.Getenv("TUTTI_TUNING"); path != "" {
		if c.Tuning, err = tuning.Load(path); err != nil {
			return c, fmt.Errorf("TUTTI_TUNING: %w", err)
		}
	}
	return c, nil
}

func allreduceNamed(name string) (schedule.Algorithm, error) {
	if name = strings.TrimSpace(name); name == "" {
		return nil, nil
	}
	var valid []string
	for _, a := range schedule.Builtin() {
		if _, err := a.Schedule(schedule.Params{Collective: schedule.Allreduce, Size: 1}); err != nil {
			continue
		}
		if strings.EqualFold(a.Name(), name) {
			return a, nil
		}
		valid = append(valid, a.Name())
	}
	return nil, fmt.Errorf("TUTTI_ALGO is %q; the valid values are %s", name, strings.Join(valid, ", "))
}
