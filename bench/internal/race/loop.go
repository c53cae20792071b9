package race

import "context"

// Loop times one contender on one rank.
type Loop interface {
	// Time runs one iteration for each element of ns: it rewrites the input,
	// meets the other ranks, makes batch calls and stores their nanoseconds.
	Time(ctx context.Context, batch int, ns []float64) error
	// Idle is Time on this rank alone with calls that do nothing: the cost of
	// the clock and of the loop, which is not the contender's.
	Idle(batch int, ns []float64)
}

// Meeter brings all ranks together.
type Meeter interface {
	// Meet returns the time at which to start, or zero for at once.
	Meet(ctx context.Context) (start int64, err error)
}

// GoLoop is the loop of a contender that is called from Go.
type GoLoop struct {
	Meeter  Meeter
	Rewrite func() error
	Call    func() error
	// Empty, if set, has the overhead that Call should not be charged for.
	Empty func() error
}

// Time implements [Loop]. The ranks also meet after each iteration, so that no
// rank's rewriting competes with a slower rank's call.
func (l *GoLoop) Time(ctx context.Context, batch int, ns []float64) error {
	for i := range ns {
		if err := l.Rewrite(); err != nil {
			return err
		}
		start, err := l.Meeter.Meet(ctx)
		if err != nil {
			return err
		}
		if ns[i], err = timeCalls(start, batch, l.Call); err != nil {
			return err
		}
		if _, err := l.Meeter.Meet(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Idle implements [Loop].
func (l *GoLoop) Idle(batch int, ns []float64) {
	empty := l.Empty
	if empty == nil {
		empty = Nothing
	}
	for i := range ns {
		ns[i], _ = timeCalls(0, batch, empty)
	}
}

// Nothing is the call of a rank that takes no part.
func Nothing() error { return nil }

//go:noinline
func timeCalls(start int64, batch int, call func() error) (float64, error) {
	began := now()
	for began < start {
		began = now()
	}
	for range batch {
		if err := call(); err != nil {
			return 0, err
		}
	}
	return float64(now() - began), nil
}

// Fill writes copies of tile all over buffer.
func Fill(buffer, tile []byte) {
	for len(buffer) > 0 {
		buffer = buffer[copy(buffer, tile):]
	}
}
