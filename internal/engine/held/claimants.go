//go:build race

package held

// Claimants keeps the goroutines of a Run's latest claims alive. The detector can lose the
// accesses of a goroutine that has ended, once another begins.
type Claimants struct {
	dismissals []chan struct{} // oldest first
	ended      bool
}

const mostClaimants = 32

func (c *Claimants) run(claim func()) {
	dismissed := make(chan struct{})
	go func() {
		claim()
		linger(dismissed)
	}()
	if c.dismissals = append(c.dismissals, dismissed); c.ended || len(c.dismissals) > mostClaimants {
		close(c.dismissals[0])
		c.dismissals = c.dismissals[1:]
	}
}

// linger is known to package census, as a wait that can end no deadlock.
func linger(dismissed <-chan struct{}) { <-dismissed }

// End dismisses all, and any that come later.
func (c *Claimants) End() {
	for _, dismissed := range c.dismissals {
		close(dismissed)
	}
	c.dismissals, c.ended = nil, true
}
