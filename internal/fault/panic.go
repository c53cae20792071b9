package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Panic turns what recover returned into an error, with the stack of the
// panic. It must be called in the deferred function.
func Panic(recovered any) error {
	if err, ok := recovered.(error); ok {
		return fmt.Errorf("panic: %w\n\n%s", err, debug.Stack())
	}
	return fmt.Errorf("panic: %v\n\n%s", recovered, debug.Stack())
}

// Guard calls f and hands its outcome to done, also when f panics or ends its
// goroutine, as t.FailNow does. After runtime.Goexit, Guard does not return.
func Guard(f func() error, done func(err error, returned bool)) {
	var err error
	returned := false
	defer func() {
		if recovered := recover(); recovered != nil {
			err = Panic(recovered)
		} else if !returned {
			err = errGoexit
		}
		done(err, returned)
	}()
	err = f()
	returned = true
}

var errGoexit = errors.New("its goroutine exited, as by runtime.Goexit or t.FailNow")
