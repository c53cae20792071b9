package model

import (
	"github.com/tutti/tutti/collective/schedule"
)

// maxQuadraticRanks is the most ranks on which a schedule that has quadraticStages
// is still played.
const maxQuadraticRanks = 512

// quadraticStages is the closed form of a built-in schedule whose steps grow with
// the square of the ranks, and nil for any other. It misses only the waiting that
// arises when ranks get out of step.
func quadraticStages(j Job) []cost {
	switch j.Algorithm {
	case schedule.Ring:
		if j.Collective != schedule.Barrier && j.Collective != schedule.Alltoall {
			return j.halves(j.shift(j.Ranks-1, 1, j.share()))
		}
	case schedule.Direct:
		return directStages(j)
	case schedule.Mesh:
		if j.Collective == schedule.Allreduce || j.Collective == schedule.Barrier {
			whole := j.share() * float64(j.Ranks)
			return []cost{j.exchange(whole), compute(float64(j.Ranks-1) * whole)}
		}
	case schedule.Bruck:
		if j.Collective == schedule.Alltoall {
			return bruckStages(j)
		}
	}
	return nil
}

func sequence(stages []cost) cost {
	total := cost{closedForm: true, path: func(m Machine) (seconds float64) {
		for _, stage := range stages {
			seconds += stage.path(m)
		}
		return seconds
	}}
	for _, stage := range stages {
		total.crossing += stage.crossing
	}
	return total
}

func compute(bytes float64) cost {
	return cost{path: func(m Machine) float64 { return bytes * m.Compute }}
}

// share returns the bytes of one rank's block, or of its share of the vector.
func (j Job) share() float64 {
	bytes := float64(j.count()) * float64(j.ElemSize)
	switch j.Collective {
	case schedule.ReduceScatter, schedule.Allgather, schedule.Alltoall:
		return bytes
	}
	return bytes / float64(j.Ranks)
}

func (j Job) lastHostRanks() int { return (j.Ranks-1)%j.RanksPerHost + 1 }

// shift is a number of rounds in which every rank sends to the one at a fixed
// distance. The slowest link in use sets the pace.
func (j Job) shift(rounds, distance int, bytes float64) cost {
	wayRound := min(distance, j.Ranks-distance)
	c := cost{path: func(m Machine) (seconds float64) {
		if wayRound < j.RanksPerHost {
			seconds = m.Within.time(bytes)
		}
		if j.RanksPerHost < j.Ranks {
			seconds = max(seconds, m.Between.time(bytes))
		}
		return float64(rounds) * seconds
	}}
	c.crossing = float64(rounds) * float64(min(wayRound, j.RanksPerHost, j.Ranks-j.RanksPerHost)) * bytes
	return c
}

// exchange has every rank send as many bytes to every other.
func (j Job) exchange(bytes float64) cost {
	onHostOf := func(m Machine, ranks int) float64 {
		return float64(ranks-1)*m.Within.time(bytes) + float64(j.Ranks-ranks)*m.Between.time(bytes)
	}
	return cost{
		path:     func(m Machine) float64 { return max(onHostOf(m, j.RanksPerHost), onHostOf(m, j.lastHostRanks())) },
		crossing: float64(j.RanksPerHost) * float64(j.Ranks-j.RanksPerHost) * bytes,
	}
}

// halves returns the stages of a collective that consists of a reduce-scatter, an
// allgather or both, given what either takes to move its shares.
func (j Job) halves(move cost) []cost {
	combine := compute(float64(j.Ranks-1) * j.share())
	switch j.Collective {
	case schedule.Allreduce:
		return []cost{move, combine, move}
	case schedule.ReduceScatter:
		return []cost{move, combine}
	case schedule.Allgather, schedule.Alltoall, schedule.Barrier:
		return []cost{compute(j.share()), move}
	}
	return nil
}

func directStages(j Job) []cost {
	exchange, inputs := j.exchange(j.share()), j.Ranks
	switch j.Collective {
	case schedule.Reduce:
		gather := cost{path: exchange.path, crossing: exchange.crossing / float64(j.RanksPerHost)}
		return []cost{exchange, compute(float64(j.Ranks-1) * j.share()), gather}
	case schedule.ExclusiveScan:
		inputs--
		fallthrough
	case schedule.Scan:
		shares := 2 // A rank copies its own share in and out.
		for d := 1; d < inputs; d *= 2 {
			shares += inputs - d
		}
		return []cost{exchange, compute(float64(shares) * j.share()), exchange}
	}
	return j.halves(exchange)
}

func bruckStages(j Job) []cost {
	stages := []cost{compute(float64(j.Ranks) * j.share())}
	for d := 1; d < j.Ranks; d *= 2 {
		blocks := j.Ranks/(2*d)*d + max(0, j.Ranks%(2*d)-d)
		if blocks > 1 {
			stages = append(stages, compute(float64(blocks)*j.share()))
		}
		stages = append(stages, j.shift(1, d, float64(blocks)*j.share()))
	}
	return stages
}
