//go:build !race

// These tests fill or count memory and processor time, which the race detector multiplies.

package test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

// TestMoreRanksThanCores counts processor time, which other load does not add
// to. A rank that spins through its waits uses a millisecond for each.
func TestMoreRanksThanCores(t *testing.T) {
	for _, scenario := range []string{"crowd", "unyielding"} {
		t.Run(scenario, func(t *testing.T) {
			each(t, suite.Pick(append(common, mpich.onlyMPI()), []launcher{tuttiRun}), func(t *testing.T, l launcher) {
				out := start(t, l, 16, "taskset", "-c", firstCPU(t), ranks, scenario).succeeds()
				times := regexp.MustCompile(`microseconds (\d+)`).FindAllStringSubmatch(out, -1)
				require.Len(t, times, 16)
				most := 0
				for _, match := range times {
					most = max(most, number(t, match[1]))
				}
				t.Logf("%d microseconds a call", most)
				assert.Less(t, most, 1000)
			})
		})
	}
}

func TestSharedMemoryPerRankStaysFlat(t *testing.T) {
	perRank := func(size int) int {
		j := play(t, tuttiRun, size, "footprint")
		t.Logf("%d ranks:\n%s", size, regexp.MustCompile(`ok .*\n`).ReplaceAllString(j.succeeds(), ""))
		return number(t, j.await(`after large calls (\d+)`, 1)[0][1])
	}
	// An alltoall touches a ring for every peer, so some growth remains.
	assert.LessOrEqual(t, perRank(64), 3*perRank(8))
}

func TestMoreElementsThanAnInt32Counts(t *testing.T) {
	suite.OnlyLong(t)
	play(t, openMPI.onlyMPI(), 2, "huge").succeeds()
}
