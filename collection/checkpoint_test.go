package collection_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// sampleCheckpoint is what saveStations wrote in version 1 of the format. It must always load.
const sampleCheckpoint = "testdata/checkpoint-v1"

type stationID struct {
	Region string
	Number int
}

type station struct {
	Name     string
	Readings []float64
	Notes    []string
	Counts   map[string]int
}

func (s *station) Count(_ context.Context, what string) error {
	s.Counts[what]++
	return nil
}

// stationsOf returns what one of five ranks saves. Ranks 0 and 3 have nothing.
func stationsOf(rank int) map[stationID]*station {
	own := map[stationID]*station{}
	for i := range []int{0, 7, 1, 0, 3}[rank] {
		own[stationID{[]string{"north", "süd", ""}[i%3], 10*rank - i}] = &station{
			fmt.Sprintf("station %d of rank %d", i, rank), []float64{float64(rank), -0.1 * float64(i), 1e300},
			[]string{"", "two\nlines"}, map[string]int{"rain": i, "snow": -rank},
		}
	}
	return own
}

func allStations() map[stationID]*station {
	all := map[stationID]*station{}
	for rank := range 5 {
		maps.Copy(all, stationsOf(rank))
	}
	return all
}

func saveStations(t *testing.T, dir string) {
	ranktest.Run(t, 5, func(ctx context.Context, c *runtime.Comm) error {
		p, err := collection.New(ctx, c, "stations", stationsOf(c.Rank()))
		require.NoError(t, err)
		return p.Save(ctx, dir)
	})
}

// loadStations returns each rank's stations, after use if that is not nil.
func loadStations(t *testing.T, dir string, ranks int, use func(context.Context, collection.Proxy[stationID, station]) error) []map[stationID]*station {
	loaded := make([]map[stationID]*station, ranks)
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		p, err := collection.Load[stationID, station](ctx, c, "stations", dir)
		require.NoError(t, err)
		if use != nil {
			err = c.Epoch(ctx, func(ctx context.Context) error { return use(ctx, p) })
		}
		loaded[c.Rank()] = maps.Collect(p.Local())
		return err
	})
	return loaded
}

func requireEachOnce(t *testing.T, want map[stationID]*station, loaded []map[stationID]*station) {
	t.Helper()
	all := map[stationID]*station{}
	for _, own := range loaded {
		for id, s := range own {
			require.NotContains(t, all, id)
			all[id] = s
		}
	}
	require.Equal(t, want, all)
}

func TestSampleCheckpointLoadsWhole(t *testing.T) {
	for rank, own := range loadStations(t, sampleCheckpoint, 5, nil) {
		require.Equal(t, stationsOf(rank), own)
	}
	requireEachOnce(t, allStations(), loadStations(t, sampleCheckpoint, 1, nil))
}

// Every rank then sends to every element, and broadcasts, to show that they can be found.
func TestCheckpointOfFiveRanksLoadsOnTwoAndEight(t *testing.T) {
	dir := t.TempDir()
	saveStations(t, dir)
	for _, ranks := range []int{2, 8, 13} {
		loaded := loadStations(t, dir, ranks, func(ctx context.Context, p collection.Proxy[stationID, station]) error {
			for id := range allStations() {
				require.NoError(t, collection.Send(ctx, p, id, (*station).Count, "sent"))
			}
			return collection.Broadcast(ctx, p, (*station).Count, "broadcast")
		})
		want := allStations()
		for _, s := range want {
			s.Counts["sent"], s.Counts["broadcast"] = ranks, ranks
		}
		requireEachOnce(t, want, loaded)
		for _, own := range loaded {
			require.InDelta(t, float64(len(want))/float64(ranks), len(own), 0.99)
		}
	}
}

func TestCheckpointOfOtherFieldsIsRefused(t *testing.T) {
	type narrower struct {
		Name     string
		Readings []float32
		Notes    []string
		Counts   map[string]int
	}
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		_, err := collection.Load[stationID, narrower](ctx, c, "stations", sampleCheckpoint)
		ranktest.RequireError(t, err, runtime.ErrMismatch, "element", "Readings []float64", "Readings []float32")
		_, err = collection.Load[int, station](ctx, c, "stations", sampleCheckpoint)
		ranktest.RequireError(t, err, runtime.ErrMismatch, "index", "Region string")
		_, err = collection.Load[stationID, station](ctx, c, "stations", "testdata/none")
		require.ErrorIs(t, err, fs.ErrNotExist)
		// The refusals leave the name free, and the communicator usable.
		_, err = collection.Load[stationID, station](ctx, c, "stations", sampleCheckpoint)
		return err
	})
}
