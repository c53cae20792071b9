package sweep

import (
	"errors"
	"fmt"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/plan"
)

// mayLackSchedule reports whether the algorithm is a program's own, which may have no
// schedule for some numbers of ranks or some lengths.
func (c Contender) mayLackSchedule() bool { return c.Algorithm != nil && !plan.IsBuiltin(c.Algorithm) }

// findSchedule makes one plain call, since only the library knows the segments that it
// will ask the algorithm for.
func (c Contender) findSchedule(e *subject.Env, cs *subject.Case) error {
	if !c.mayLackSchedule() {
		return nil
	}
	c.Way = subject.Vias[0]
	trial, err := c.prepare(e, cs)
	if err == nil {
		err = trial.Loop.(*race.GoLoop).Call()
	}
	if errors.Is(err, schedule.ErrUnsupported) {
		return fmt.Errorf("%w where it has no schedule for %s on %d ranks", subject.ErrUnsupported, cs.Name, cs.Size)
	}
	return err
}
