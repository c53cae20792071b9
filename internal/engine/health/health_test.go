package health

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
)

func failure(detail string) *fault.Error {
	return &fault.Error{Kind: fault.ErrArgument, Detail: detail}
}

// nearWraps runs a test from the first call, and from just before each number that could wrap.
func nearWraps(t *testing.T, test func(t *testing.T, r *Record, base uint32)) {
	for _, calls := range []uint64{0, 1<<31 - 2, 1<<32 - 2} {
		t.Run(fmt.Sprint(calls), func(t *testing.T) { test(t, &Record{calls: calls}, uint32(calls)) })
	}
}

func TestCallsAreBegunAndThenPast(t *testing.T) {
	nearWraps(t, func(t *testing.T, r *Record, base uint32) {
		for i := uint32(1); i < 5; i++ {
			require.False(t, r.Begun(base+i))
			r.Count(wire.Signature{Count: int(i)})
			r.SetOpen(true)
			require.True(t, r.Begun(base+i) && r.Past(base+i-1) && !r.Past(base+i))
			r.SetOpen(false)
			require.True(t, r.Past(base+i))
			require.Equal(t, 1, r.Recall(base+1).Count)
		}
	})
}

func TestTheEarliestFailureCounts(t *testing.T) {
	nearWraps(t, func(t *testing.T, r *Record, base uint32) {
		earliest := failure("earliest")
		r.Note(failure("late"), base+5)
		r.Note(earliest, base+3)
		r.Note(failure("later"), base+4)
		require.False(t, r.Clear())
		for call := 1; call <= 3; call++ {
			r.Count(wire.Signature{})
			err, reached := r.Pending()
			require.Same(t, earliest, err)
			require.Equal(t, []bool{call == 2, call == 3}, []bool{r.FailsNext(), reached})
		}
	})
}

func TestARefusalFailsOnlyRanksThatMakeTheCall(t *testing.T) {
	nearWraps(t, func(t *testing.T, r *Record, base uint32) {
		own, theirs := failure("own"), failure("theirs")
		require.False(t, r.HearRefusal(theirs, base+1))
		require.False(t, r.HearRefusal(theirs, base+3))

		r.Count(wire.Signature{})
		r.Refuse(own)
		require.Same(t, own, r.Refusal(base+1))
		require.False(t, r.HearRefusal(theirs, base+1), "both have refused it")

		r.Count(wire.Signature{})
		require.Nil(t, r.TakeRefusal())
		require.True(t, r.HearRefusal(theirs, base+2), "this rank has made it")

		r.Count(wire.Signature{})
		require.Same(t, theirs, r.TakeRefusal())
		require.True(t, r.Clear())
	})
}

func TestRefusalsAreBounded(t *testing.T) {
	var leader, laggard Record
	err := failure("bad")
	for call := uint32(1); call <= 2*refusalsLimit+1; call += 2 {
		leader.Count(wire.Signature{})
		leader.Refuse(err)
		leader.Count(wire.Signature{})
		require.Equal(t, call > 2*refusalsLimit, laggard.HearRefusal(err, call))
	}
	require.Nil(t, leader.Refusal(1))
	require.False(t, leader.HearRefusal(err, 1), "its own refusal is forgotten, which is no disagreement")
}

func TestARankMayLagByAnyRunOfRefusals(t *testing.T) {
	var r Record
	err := failure("bad")
	for call := range uint32(2 * refusalsLimit) {
		require.False(t, r.HearRefusal(err, call+1))
	}
	for range 2 * refusalsLimit {
		r.Count(wire.Signature{})
		require.Same(t, err, r.TakeRefusal())
	}
	require.True(t, r.Clear())
}

func TestHistoryRecallsTheLatestRuns(t *testing.T) {
	random, shape := rand.New(rand.NewPCG(5, 6)), new(wire.Shape)
	var r Record
	var all []wire.Signature
	const runs = 3 * fifo.Remembered
	for run := range runs {
		for range 1 + random.IntN(4) {
			all = append(all, wire.Signature{Shape: shape, Count: run})
			r.Count(all[len(all)-1])
		}
	}
	for i, want := range all {
		if want.Count < runs-1-fifo.Remembered {
			want = wire.Signature{}
		}
		require.Equal(t, want, r.Recall(uint32(i+1)), "call %d", i+1)
	}
	r.Replace(all[0])
	require.Equal(t, all[0], r.Recall(uint32(len(all))))
}
