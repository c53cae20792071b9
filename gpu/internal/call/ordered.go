package call

// queueInOrder leaves a call's work on the program's stream, in the call's turn.
func (c *call) queueInOrder() error {
	t := c.runner.Tail
	c.queued = true
	if err := t.Follow(c.stream); err != nil {
		return err
	}
	if err := c.FollowMarks(c.stream); err != nil {
		return err
	}
	queue := c.queueSteps
	switch {
	case !c.leads():
		queue = c.lendInOrder
	case c.team.Sharing:
		queue = c.leadInOrder
	}
	if err := queue(); err != nil {
		return err
	}
	if err := t.Record(c.stream, c.link); err != nil {
		return err
	}
	for _, v := range c.views {
		if v.Stream != c.stream {
			if err := t.Follow(v.Stream); err != nil {
				return err
			}
		}
	}
	return nil
}

// The leader's stream follows those of its GPU's other ranks, and then theirs follow its. The ranks
// meet three times: when the others have signalled, when the leader has, and when all have followed.

func (c *call) lendInOrder() error {
	t := c.runner.Tail
	return inSequence(
		func() error { return c.copyWithin(c.bounce.in) },
		func() error { return t.Signal(c.stream) },
		c.meet,
		c.meet,
		func() error { return t.FollowSignal(c.stream, c.team.World[c.leader]) },
		func() error { return c.copyWithin(c.bounce.out) },
		c.meet,
	)
}

func (c *call) leadInOrder() error {
	t := c.runner.Tail
	return inSequence(
		c.meet,
		func() error {
			for _, rank := range c.team.Neighbours()[1:] {
				if err := t.FollowSignal(c.stream, c.team.World[rank]); err != nil {
					return err
				}
			}
			return nil
		},
		c.queueSteps,
		func() error { return t.Signal(c.stream) },
		c.meet,
		c.meet,
	)
}

func inSequence(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
