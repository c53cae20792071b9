package mpiloop

// Caller returns a function that makes the calls from Go, for a contender that
// does more than call MPI. The memory in their arguments must stay where it is.
func (d *Driver) Caller(steps ...Step) (func() error, error) {
	calls := make([]call, len(steps))
	for i, step := range steps {
		var err error
		if calls[i], err = d.resolve(step); err != nil {
			return nil, err
		}
	}
	invoke := d.caller(calls)
	return func() error {
		d.lib.Lock()
		defer d.lib.Unlock()
		return invoke()
	}, nil
}
