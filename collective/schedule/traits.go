package schedule

// Uneven reports whether the collective's blocks have lengths of their own.
func (c Collective) Uneven() bool { return c.uneven() }

// Rooted reports whether the collective depends on [Params.Root].
func (c Collective) Rooted() bool {
	return c == Reduce || c == Broadcast || c == Gather || c == Scatter || c == GatherV || c == ScatterV
}

// Validate checks what one rank can of its own steps: that they are well formed
// and stay within its buffers. [Check] proves the rest.
func (s Schedule) Validate(p Params) error {
	_, err := inspect(p, s.Steps)
	return err
}
