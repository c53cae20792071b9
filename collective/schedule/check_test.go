package schedule

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/suite"
)

// written is an algorithm given as the steps of each rank. It claims rank order.
type written [][]Step

func (written) Name() string { return "written" }

func (w written) Schedule(p Params) (Schedule, error) {
	return Schedule{Steps: w[p.Rank], RankOrder: true}, nil
}

func src(offset int) Place  { return Place{Buffer: Src, Offset: offset} }
func dst(offset int) Place  { return Place{Buffer: Dst, Offset: offset} }
func work(offset int) Place { return Place{Buffer: Work, Offset: offset} }

// These make steps of four elements.
func send(peer int, from Place) Step { return Step{Action: Send, Peer: peer, Count: 4, From: from} }
func recv(peer int, to Place) Step   { return Step{Action: Recv, Peer: peer, Count: 4, To: to} }
func move(to, from Place) Step       { return Step{Action: Copy, Count: 4, From: from, To: to} }

func left(peer int, to, from Place) Step {
	return Step{Action: RecvLeft, Peer: peer, Count: 4, From: from, To: to}
}

func right(peer int, to, from Place) Step {
	return Step{Action: RecvRight, Peer: peer, Count: 4, From: from, To: to}
}

func combine(to, from, with Place) Step {
	return Step{Action: Combine, Count: 4, From: from, With: with, To: to}
}

func counted(n int, s Step) Step {
	s.Count = n
	return s
}

func TestCheckRejectsPlantedFaults(t *testing.T) {
	// Most cases replace rank 0 of a sound exchange between two ranks.
	partner := []Step{send(0, src(0)), left(0, dst(0), src(0))}
	give, take := send(1, src(0)), right(1, dst(0), src(0))
	against := func(steps ...Step) written { return written{steps, partner} }
	proved(t, against(give, take), Params{Size: 2, Count: 4})

	for _, fault := range []struct {
		collective Collective
		steps      written
		want       string
	}{
		{Allreduce, written{{take, give}, {partner[1], partner[0]}},
			`rank 0, step 0, "dst[0:4] = src[0:4] + recv(1)": deadlock: waits for rank 1, which at step 0 waits for rank 0`},
		{Allreduce, against(take), "rank 1, step 1, \"dst[0:4] = recv(0) + src[0:4]\": deadlock: waits for rank 0, which has ended"},
		{Allreduce, against(give, take, give), `rank 0, step 2, "send(1, src[0:4])": rank 1 never receives this`},
		{Allreduce, against(counted(3, give), take), "expects 4 elements, but step 0 of rank 0 sends 3"},
		{Allreduce, against(send(1, src(1)), take), "out of bounds: src has 4 elements"},
		{Allreduce, against(give, right(1, work(-1), src(0))), "out of bounds: work"},
		{Allreduce, against(give, right(1, work(1<<30), src(0))), "out of bounds: work has 1048608 elements"},
		{Allreduce, against(move(work(4), src(0)), send(1, work(0)), take), "work[0] has not been written"},
		{Allreduce, against(counted(-1, give)), "the count is negative"},
		{Allreduce, against(send(0, src(0))), "peer 0 is not another of the 2 ranks"},
		{Allreduce, against(recv(2, dst(0))), "peer 2 is not another of the 2 ranks"},
		{Allreduce, against(Step{Action: 9}), "no such action"},
		{Allreduce, against(send(1, Place{Buffer: 3})), "no such buffer"},
		{Allreduce, against(give, left(1, src(0), src(0))), "src must not be written"},
		{Allreduce, against(counted(2, move(work(0), src(0))), send(1, work(0)), take), "work[2] has not been written"},
		{Allreduce, against(give, right(1, work(0), src(0))), "rank 0, after its last step: dst[0] has not been written"},
		{Allreduce, against(give, recv(1, dst(0))), "dst[0] gets 1 of its 2 inputs"},
		{Allreduce, against(give, take, combine(work(0), dst(0), src(0))), "finished in dst must not be combined"},
		{Allreduce, against(give, take, move(work(0), dst(0))), "must not return to work"},
		{Allreduce, against(give, recv(1, work(0)), combine(dst(0), src(0), src(0))), "counts the input of rank 0 twice"},
		{Allreduce, written{{give, take}, {partner[0], right(0, dst(0), src(0))}}, "rank order is claimed, but this computes (1+0)"},
		{Allreduce, against(give, recv(1, work(0)), counted(2, combine(dst(0), src(0), work(2)))),
			"combines element 0 of one input with element 2 of another"},
		{Allreduce, against(give, right(1, work(0), src(0)), move(work(1), work(0))), "overlap without being the same"},
		{Allreduce, against(take, give), `in place: rank 0, step 1, "send(1, src[0:4])": src[0] has been overwritten`},
		{Allreduce, against(give, take, counted(1, move(dst(3), dst(0)))), "dst[3] holds element 0 of ranks 0 to 1, not element 3"},
		{Reduce, against(give, take), "rank 1, step 1, \"dst[0:4] = recv(0) + src[0:4]\": out of bounds: dst has 0 elements"},
		{ExclusiveScan, written{{give, move(dst(0), src(0))}, {recv(0, dst(0))}}, "leave dst alone on rank 0"},
		{Scan, against(give, take), "dst[0] gets 2 of its 1 inputs"},
		{Allgather, against(give, take), "allgather has no op"},
		{Gather, written{{move(dst(4), src(0)), recv(1, dst(0))}, {send(0, src(0))}}, "dst[0] holds element 0 of rank 1, not element 0 of rank 0"},
		{Scatter, written{{move(dst(0), src(0)), give}, {recv(0, dst(0))}}, "rank 1, after its last step: dst[0] holds element 0 of rank 0, not element 4"},
		{Broadcast, written{{recv(1, dst(0))}, {send(0, dst(0))}}, "dst[0] has not been written"},
		{Barrier, written{{counted(0, give)}, {counted(0, recv(0, dst(0)))}}, "rank 0 can leave the barrier before rank 1 has entered"},
	} {
		_, err := Check(fault.steps, Params{Collective: fault.collective, Size: 2, Count: 4})
		assert.ErrorContains(t, err, fault.want)
	}
}

func TestValidateKeepsOneRankInBounds(t *testing.T) {
	p := Params{Rank: 1, Size: 2, Count: 4}
	require.NoError(t, Schedule{Steps: []Step{recv(0, work(0)), send(0, work(0)), recv(0, Place{Buffer: Dst})}}.Validate(p))
	require.ErrorContains(t, Schedule{Steps: []Step{recv(0, work(0))}}.Validate(p), "rank 1 never writes dst[0]")
	require.NoError(t, Schedule{}.Validate(Params{Collective: Broadcast, Size: 2, Count: 4}), "the root has the result already")
	require.ErrorContains(t, Schedule{Steps: []Step{recv(0, work(0)), send(0, work(1))}}.Validate(p),
		`rank 1, step 1, "send(0, work[1:5])": work[4] has not been written`)
	require.ErrorContains(t, Schedule{}.Validate(Params{Collective: AlltoallV, Size: 2}), "SendCounts has 0 entries")
}

func TestCheckNeedsMessagesForAnEmptyVector(t *testing.T) {
	_, err := Check(written{nil, nil}, Params{Size: 2})
	require.EqualError(t, err, "algorithm written, allreduce of 0 elements on 2 ranks: "+
		"no messages link rank 0 with rank 1, so they could disagree unnoticed: send empty ones")
}

// amended is an algorithm with a change to what another returns.
type amended struct {
	Algorithm
	amend func(p Params, s *Schedule)
	// failing is a rank, other than 0, that has no schedule.
	failing int
}

func (a amended) Schedule(p Params) (Schedule, error) {
	s, err := a.Algorithm.Schedule(p)
	if a.amend(p, &s); p.Rank > 0 && p.Rank == a.failing {
		err = errors.New("out of ideas")
	}
	return s, err
}

func TestCheckHoldsRanksToTheirClaims(t *testing.T) {
	for want, a := range map[string]amended{
		"rank order is claimed":    {Ring, func(_ Params, s *Schedule) { s.RankOrder = true }, 0},
		"rank 0 and rank 2 differ": {Ring, func(p Params, s *Schedule) { s.RankOrder = p.Rank == 2 }, 0},
		"rank 1: out of ideas":     {Ring, func(Params, *Schedule) {}, 1},
	} {
		_, err := Check(a, Params{Size: 3, Count: 3})
		assert.ErrorContains(t, err, want)
	}
}

func TestCheckRefusesBadParams(t *testing.T) {
	for _, p := range []Params{{}, {Size: -1, Collective: AlltoallV}, {Size: 2, Root: 2}, {Size: 2, Collective: 99}} {
		_, err := Check(written{nil, nil}, p)
		assert.Error(t, err, "%+v", p)
	}
}

func TestCheckTakesAnyCount(t *testing.T) {
	const count = 1<<31 + 5
	assert.Equal(t, 2*count*6, proved(t, Rabenseifner, Params{Size: 7, Count: count, ElemSize: 1}).Elements)
}

// Whatever Check accepts after random damage must still compute an allreduce when
// it is run element by element.
func TestCheckAgreesWithANaiveRun(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	accepted, trials := 0, suite.Pick(20_000, 2000)
	for range trials {
		p := Params{Size: 2 + random.IntN(4), Count: 1 + random.IntN(6)}
		var steps written
		for s, err := range Each(canonicalAlgorithms[random.IntN(len(canonicalAlgorithms))], p) {
			require.NoError(t, err)
			steps = append(steps, s.Steps)
		}
		damage(random, steps[random.IntN(p.Size)])
		if _, err := Check(steps, p); err != nil {
			continue
		}
		accepted++
		for _, inPlace := range []bool{false, true} {
			for _, result := range runNaively(steps, p.Count, inPlace) {
				for i, got := range result {
					want := ""
					for rank := range p.Size {
						want += input(rank, i)
					}
					require.Equal(t, want, got, "%v", steps)
				}
			}
		}
	}
	// Damage to a field that the step does not use is harmless, and common.
	assert.InDelta(t, trials/2, accepted, float64(trials/4))
}

func damage(random *rand.Rand, steps []Step) {
	s, other := &steps[random.IntN(len(steps))], &steps[random.IntN(len(steps))]
	place := []*Place{&s.From, &s.To}[random.IntN(2)]
	switch random.IntN(5) {
	case 0:
		*s, *other = *other, *s
	case 1:
		s.Action = Action(random.IntN(int(Combine) + 1))
	case 2:
		s.Peer = other.Peer
	case 3:
		place.Offset += random.IntN(3) - 1
	case 4:
		place.Buffer = Buffer(random.IntN(int(Work) + 1))
	}
}

func input(rank, element int) string { return string([]byte{'a' + byte(rank), '0' + byte(element)}) }

// runNaively reduces strings by concatenation, and returns every rank's Dst.
func runNaively(ranks written, count int, inPlace bool) (results [][]string) {
	buffers := make([][Work + 1][]string, len(ranks))
	for rank := range ranks {
		b := &buffers[rank]
		b[Src], b[Dst], b[Work] = make([]string, count), make([]string, count), make([]string, 8*count)
		for i := range count {
			b[Src][i] = input(rank, i)
		}
		if inPlace {
			b[Dst] = b[Src]
		}
		results = append(results, b[Dst])
	}
	mail, next := map[[2]int][][]string{}, make([]int, len(ranks))
	for progress := true; progress; {
		progress = false
		for rank, steps := range ranks {
			if next[rank] < len(steps) && stepNaively(rank, steps[next[rank]], buffers[rank], mail) {
				next[rank]++
				progress = true
			}
		}
	}
	return results
}

func stepNaively(rank int, s Step, buffers [Work + 1][]string, mail map[[2]int][][]string) (done bool) {
	at := func(p Place) []string { return buffers[p.Buffer][p.Offset:][:s.Count] }
	var first, second []string
	switch out, in := [2]int{rank, s.Peer}, [2]int{s.Peer, rank}; s.Action {
	case Send:
		mail[out] = append(mail[out], slices.Clone(at(s.From)))
		return true
	case Copy:
		first = at(s.From)
	case Combine:
		first, second = at(s.From), at(s.With)
	default:
		if len(mail[in]) == 0 {
			return false
		}
		first, mail[in] = mail[in][0], mail[in][1:]
		if s.Action != Recv {
			second = at(s.From)
		}
		if s.Action == RecvRight {
			first, second = second, first
		}
	}
	for i, value := range first {
		if second != nil {
			value += second[i]
		}
		at(s.To)[i] = value
	}
	return true
}

func BenchmarkCheck(b *testing.B) {
	for _, a := range []Algorithm{Rabenseifner, Ring} {
		b.Run(a.Name(), func(b *testing.B) {
			for b.Loop() {
				proved(b, a, Params{Size: 256, Count: 1 << 20, ElemSize: 4})
			}
		})
	}
}
