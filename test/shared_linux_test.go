package test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSharedSlicesBetweenProcesses(t *testing.T) {
	for _, size := range []int{2, 3, 4} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { play(t, tuttiRun, size, "shared").succeeds() })
	}
	t.Run("two hosts", func(t *testing.T) { play(t, openMPI, 4, "-hosts", "a,b,a,b", "shared").succeeds() })
}

func TestCancelledProcessGetsItsSharedSlicesBack(t *testing.T) {
	for _, size := range []int{2, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { play(t, tuttiRun, size, "impatient").succeeds() })
	}
}

// The victim is probably at work in the others' memory, and so never leaves it.
func TestProcessKilledInSharedSlicesEndsTheJob(t *testing.T) {
	each(t, common, func(t *testing.T, l launcher) {
		for victim := range 3 {
			j := play(t, l, 3, "sharing")
			pid := j.pids()[victim]
			time.Sleep(time.Duration(20+7*victim) * time.Millisecond)
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			j.failsNaming(victim)
		}
	})
}
