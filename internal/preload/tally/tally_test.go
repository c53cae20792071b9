package tally

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/preload/rules"
)

// note does what the layer of C symbols does for each call.
func (e *Entry) note(f rules.Function, served ...bool) {
	for _, s := range served {
		word := &e.passed
		if s {
			word = &e.served
		}
		word.Store((word.Load() | 0xff) + 1 + (e.served.Load() >> 4 & 0xf0) + uint64(f))
	}
}

func after(t *testing.T, served []bool) Counts {
	book := NewBook(make([]Page, 1), 0)
	id, e := book.Open()
	e.note(rules.Barrier, served...)
	counts, ok := book.Read(Account{0, id})
	require.True(t, ok)
	return counts
}

func TestOnlyRanksThatDifferConflict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		calls := make([]bool, random.IntN(600))
		for i := range calls {
			calls[i] = random.IntN(2) == 0
		}
		ahead, behind := after(t, calls), after(t, calls[:random.IntN(len(calls)+1)])
		require.False(t, ahead.Conflict(behind) || behind.Conflict(ahead))

		serving, passing := after(t, append(calls, true)), after(t, append(calls, false))
		require.True(t, serving.Conflict(passing) && passing.Conflict(serving))
		require.True(t, after(t, append(calls, true, false)).Conflict(passing), "both are inside MPI")
	}
}

func TestCountsNameTheLatestCalls(t *testing.T) {
	require.Equal(t, "2 served (last MPI_Barrier) and 0 go to MPI", after(t, []bool{true, true}).String())
	require.LessOrEqual(t, int(rules.Functions), 16, "a count has four bits for one")
}

func TestAnEntryIsReadableUntilItIsReused(t *testing.T) {
	pages := make([]Page, 2)
	writer, reader := NewBook(pages, 1), NewBook(pages, 0)
	kept, keptEntry := writer.Open()
	keptEntry.note(rules.Scan, true)
	closed, closedEntry := writer.Open()
	closedEntry.note(rules.Scan, false)
	writer.Close(closedEntry)
	_, ok := reader.Read(Account{1, closed})
	require.True(t, ok)

	for range 2 * Entries {
		id, e := writer.Open()
		counts, ok := reader.Read(Account{1, id})
		require.True(t, ok)
		require.Zero(t, counts)
		writer.Close(e)
	}
	_, ok = reader.Read(Account{1, closed})
	require.False(t, ok)
	counts, ok := reader.Read(Account{1, kept})
	require.True(t, ok)
	require.EqualValues(t, 1, counts.served.calls())
}

func TestAFullPageGivesEntriesThatNoRankReads(t *testing.T) {
	book := NewBook(make([]Page, 1), 0)
	first, firstEntry := book.Open()
	for range Entries - 1 {
		book.Open()
	}
	for range 2 {
		id, e := book.Open()
		_, ok := book.Read(Account{0, id})
		require.False(t, ok)
		book.Close(e)
	}
	_, ok := book.Read(Account{0, first})
	require.True(t, ok)

	book.Close(firstEntry)
	id, _ := book.Open()
	_, ok = book.Read(Account{0, id})
	require.True(t, ok)
}

func TestAWishIsKnownOnceItsCallIsCounted(t *testing.T) {
	book := NewBook(make([]Page, 1), 0)
	_, own := book.Open()
	own.wish.Store(2)
	id, other := book.Open()
	answer := func() [2]bool {
		wishes, known := book.Wishes(Account{0, id}, own)
		return [2]bool{wishes, known}
	}
	unknown, yes, no := [2]bool{}, [2]bool{true, true}, [2]bool{false, true}

	other.wish.Store(1)
	other.note(rules.Scan, true, false)
	require.Equal(t, unknown, answer())
	other.note(rules.Scan, true)
	require.Equal(t, no, answer())
	other.wish.Store(2)
	require.Equal(t, yes, answer())
	other.wish.Store(3)
	require.Equal(t, no, answer(), "it has gone on")

	other.wish.Store(2)
	other.id.Store(id + Entries)
	require.Equal(t, no, answer(), "the entry is another communicator's")
}
