package engine

import (
	"log/slog"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// One goroutine rank's main function may run before another rank has begun, and
// ranks that choose different algorithms take each other's frames for their own.
func TestGoroutineRanksAgreeOnTheMachine(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	place := Placement{World: team.World(make([]int, 2)), Commons: new(commons.Commons)}
	var machines []machine.Machine
	for place.Rank, place.Local = range inproc.New(2) {
		runtime.GOMAXPROCS(1 + place.Rank)
		e := New(place)
		_, _, err := e.Begin(t.Context(), Settings{Log: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		machines = append(machines, *e.loop.Machine())
	}
	require.Equal(t, machines[0], machines[1])
}
