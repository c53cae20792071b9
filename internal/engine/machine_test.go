package engine

import (
	"log/slog"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/transport/inproc"
)

// One goroutine rank's main function may run before another rank has begun, and
// ranks that choose different algorithms take each other's frames for their own.
func TestGoroutineRanksAgreeOnTheMachine(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	place := Placement{Hosts: make([]int, 2), Causes: new(sync.Map)}
	var machines []machine
	for place.Rank, place.Local = range inproc.New(2) {
		runtime.GOMAXPROCS(1 + place.Rank)
		e := New(place)
		_, _, err := e.Begin(t.Context(), Settings{Machines: place.Hosts, Log: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		machines = append(machines, e.machine)
	}
	require.Equal(t, machines[0], machines[1])
}
