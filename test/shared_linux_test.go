package test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

func TestSharedSlicesBetweenProcesses(t *testing.T) {
	for _, size := range suite.Pick([]int{2, 3, 4}, []int{3}) {
		t.Run(fmt.Sprint(size), func(t *testing.T) { play(t, tuttiRun, size, "shared").succeeds() })
	}
	t.Run("two hosts", func(t *testing.T) { play(t, openMPI, 4, "-hosts", "a,b,a,b", "shared").succeeds() })
}

func TestCancelledProcessGetsItsSharedSlicesBack(t *testing.T) {
	for _, size := range suite.Pick([]int{2, 3}, []int{3}) {
		t.Run(fmt.Sprint(size), func(t *testing.T) { play(t, tuttiRun, size, "impatient").succeeds() })
	}
}

// The victim is probably at work in the others' memory, and so never leaves it.
func TestProcessKilledInSharedSlicesEndsTheJob(t *testing.T) {
	t.Parallel()
	each(t, common, func(t *testing.T, l launcher) {
		for victim := range suite.Pick(3, 1) {
			j := play(t, l, 3, "sharing")
			pid := j.pids()[victim]
			time.Sleep(time.Duration(20+7*victim) * time.Millisecond)
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			j.failsNaming(victim)
		}
	})
}
