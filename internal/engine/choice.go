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
	a, err := schedule.ByName(name)
	if err == nil {
		_, err = a.Schedule(schedule.Params{Collective: schedule.Allreduce, Size: 1})
	}
	if err != nil {
		return nil, fmt.Errorf("TUTTI_ALGO: %w", err)
	}
	return a, nil
}
