//go:build !race

// These tests count memory, which the race detector multiplies.

package test

import "testing"

func TestProcessesThatRunAtDifferentSpeedsHoldLittle(t *testing.T) {
	for pattern, size := range map[string]int{"gather": 3, "overtake": 2, "flood": 4, "absent": 6} {
		t.Run(pattern, func(t *testing.T) {
			each(t, []launcher{tuttiRun, openMPI.onlyMPI()}, func(t *testing.T, l launcher) {
				play(t, l, size, "bounded", pattern, t.TempDir()).succeeds()
			})
		})
	}
}
