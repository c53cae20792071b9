package census

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAGoroutineAtTheLibrarysLockHasBeenWoken(t *testing.T) {
	const locking = "goroutine 7 [sync.Mutex.Lock, synctest bubble 1]:\ninternal/sync.(*Mutex).lockSlow(0x1)\n\tmutex.go:149\nsync.(*Mutex).Lock(...)\n\tmutex.go:46\n"
	const library, program = module + "internal/engine/progress.(*Loop).Lock(0x1)\n\tloop.go:1\n", "main.handle()\n\tmain.go:1\n"
	require.True(t, tracebacks{"the caller", locking + library + program}.anyWoken())
	require.False(t, tracebacks{"the caller", locking + program + library}.anyWoken(), "a mutex of the program's")
}
