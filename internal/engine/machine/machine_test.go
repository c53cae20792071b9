package machine

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/transport"
)

func boundTo(coreCache int, cores ...int) Survey {
	s := Survey{coreCache: coreCache, memory: 6 << 30}
	for _, core := range cores {
		s.cores.add(core)
	}
	return s
}

func TestProcessesPoolTheCoresOfTheirMachine(t *testing.T) {
	// Two ranks have a core each, and three on another machine share two.
	surveys := []Survey{boundTo(2<<20, 0), boundTo(2<<20, 700), boundTo(1<<20, 0, 1), boundTo(1<<20, 0, 1), boundTo(1<<20, 1)}
	machines, places := []int{0, 0, 1, 1, 1}, make([]Place, 5)
	l := &layout{caches: []coreSet{parseCores("0-1023")}, cacheSizes: []int{12 << 20}}
	require.Equal(t, Machine{Crowding: 1, SharedCache: 6 << 20, HostMemory: 6 << 30, Memory: 3 << 30, AnyCrowded: true, Link: UsualLink, CoreCache: 1 << 20, Places: places}, l.ofProcesses(1, surveys, machines))
	require.Equal(t, Machine{Crowding: 2, SharedCache: 6 << 20, HostMemory: 6 << 30, Memory: 2 << 30, AnyCrowded: true, Link: UsualLink, CoreCache: 1 << 20, Places: places}, l.ofProcesses(4, surveys, machines))
	require.False(t, OfProcesses(0, surveys[:2], machines[:2]).AnyCrowded)
}

func TestGoroutinesHaveNoMoreCoresThanGoUses(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	require.Equal(t, 3, OfGoroutines(3).Crowding)
	require.False(t, OfGoroutines(1).AnyCrowded)
}

func TestAChunkFitsAFrame(t *testing.T) {
	for cache, want := range map[int]int{0: SmallestChunk, 512 << 10: 64 << 10, 64 << 20: transport.MaxPayload} {
		m := Machine{CoreCache: cache}
		require.Equal(t, want, m.Chunk())
		require.Equal(t, SmallestChunk, m.FlowChunk(100))
		require.Equal(t, want, m.FlowChunk(1<<30))
	}
}
