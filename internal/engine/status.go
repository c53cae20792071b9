package engine

import "github.com/tutti/tutti/internal/status"

// source is the engine as the status command sees it. Its methods take the lock.
type source Engine

func (e *source) Status() status.Rank {
	e.loop.Lock()
	defer e.loop.Unlock()
	r := e.run
	return status.Rank{Job: r.job, Rank: e.place.Rank, Ranks: e.place.World.Size(), Report: r.desk.Status(), Owner: r.desk.Owner}
}

func (e *source) Calls() uint64 {
	e.loop.Lock()
	defer e.loop.Unlock()
	return e.loop.Calls()
}
