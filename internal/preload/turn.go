package preload

import "github.com/tutti/tutti/collective/schedule"

// Turn changes the communicator's path, between tutti and MPI, if all ranks wish so in the call that
// this one has just counted. They are on one host. After a failure the path is tutti, which reports it.
func (c *Comm) Turn() {
	undecided, unanimous := c.neighbours, true
	c.engine.Watch(func() bool {
		for ; unanimous && len(undecided) > 0; undecided = undecided[1:] {
			wishes, known := c.owner.book.Wishes(undecided[0].account, c.Tally)
			if !known {
				return c.owner.engine.Failure() != nil
			}
			unanimous = wishes
		}
		return true
	})
	if unanimous {
		// The barrier keeps each wish in place until all have read it.
		err := elements[0].run(c.engine, schedule.Barrier, 0, 0, nil, nil, 0, 0)
		c.Tally.Direct = err == nil && !c.Tally.Direct
	}
}
