package diagnose

import (
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/wire"
)

// A receiver goes beyond its budget only for a sender that it waits for, however
// indirectly. The sender finds that out by gathering the edges that lead on from the
// receiver. They are seen at different moments, so it gathers them twice, and trusts
// those that both passes show.
//
// If all the senders in a long cycle did so, each would ask every rank. So a sender
// stops at the message of any rank of higher priority, which is searching too.

// doubtfulInterval paces the breaking of cycles in which some rank may not be stuck at
// all: its call waits in the background, while its program may be computing or may be
// blocked on that very call. Going slowly serves both.
const doubtfulInterval = 100 * time.Millisecond

func priority(rank int) uint64 { return wire.Mix(uint64(rank), 1) }

type cycleSearch struct {
	// first is the oldest message that lacks room, since the given time.
	first Room
	since time.Duration

	// seen is the pass under way, which is given up at restart, and before is the one
	// that it confirms, or nil.
	seen, before graph
	restart      time.Duration
	// inFlight holds the serial of each unanswered question, by rank. Those up to stale
	// belong to earlier passes.
	inFlight map[int]uint64
	stale    uint64

	doubting   bool
	doubtSince time.Duration
}

func (s *cycleSearch) hear(rank int, a *Answer) (expected bool) {
	if serial, ok := s.inFlight[rank]; !ok || serial != a.Serial {
		return false
	}
	delete(s.inFlight, rank)
	if a.Serial > s.stale && s.seen != nil {
		s.seen[rank] = slices.DeleteFunc(a.Edges, func(e Edge) bool {
			return s.before != nil && !slices.ContainsFunc(s.before[rank], func(old Edge) bool { return old.Serial == e.Serial })
		})
	}
	return true
}

func (q *Inquiry) searchCycles(now time.Duration, waits []Wait, do *Actions) {
	s := &q.cycles
	rooms, own := oldestRooms(waits)
	if len(rooms) == 0 {
		s.first, s.seen = Room{}, nil
		return
	}
	if s.seen == nil || rooms[0] != s.first {
		s.first, s.since, s.restart, s.doubting = rooms[0], now, now, false
	}
	interval := min(max((now-s.since)/2, RoomAfter*q.Stretch), LongestInterval*q.Stretch)
	if now >= s.restart {
		q.beginPass(nil, now+interval)
	}
	for {
		s.seen[q.Rank] = own
		unknown, closes := s.seen.explore(q.Rank, q.Ranks)
		q.askForEdges(unknown, do)
		if !closes {
			break
		}
		blocking := s.seen.cycles(q.Rank, q.Ranks, true)
		if len(blocking) == 0 {
			break
		}
		if s.before == nil {
			q.beginPass(s.seen, now+4*interval)
			continue
		}
		q.insist(now, rooms, blocking, do)
		q.beginPass(graph{}, now+interval) // which confirms nothing, and so rests
		break
	}
	q.due = min(q.due, s.restart)
}

func (q *Inquiry) beginPass(before graph, restart time.Duration) {
	s := &q.cycles
	s.seen, s.before, s.restart, s.stale = graph{}, before, restart, q.serials
}

func (q *Inquiry) askForEdges(ranks []int, do *Actions) {
	s := &q.cycles
	if s.inFlight == nil {
		s.inFlight = map[int]uint64{}
	}
	for _, rank := range ranks {
		if _, asked := s.inFlight[rank]; !asked && (s.before == nil || s.before[rank] != nil) {
			q.serials++
			s.inFlight[rank] = q.serials
			do.Ask = append(do.Ask, Ask{rank, Question{Run: q.Run, Serial: q.serials, Graph: true}})
		}
	}
}

func (q *Inquiry) insist(now time.Duration, rooms []Room, blocking map[int]bool, do *Actions) {
	s := &q.cycles
	certain := s.seen.cycles(q.Rank, q.Ranks, false)
	if !s.doubting {
		s.doubting, s.doubtSince = true, now
	}
	overdue := now-s.doubtSince >= doubtfulInterval
	for _, room := range rooms {
		if certain[room.Rank] || overdue && blocking[room.Rank] {
			s.doubting, do.Insist = false, append(do.Insist, Insist{room, certain[room.Rank]})
		}
	}
}

// oldestRooms returns one message for each rank and class that lacks room, preferring
// those that a call certainly waits for, and the edges that they make.
func oldestRooms(waits []Wait) (rooms []Room, edges []Edge) {
	seen := map[Room]bool{}
	for _, doubtful := range []bool{false, true} {
		for i := range waits {
			for _, room := range waits[i].Rooms {
				if key := (Room{Rank: room.Rank, Class: room.Class}); waits[i].Doubtful == doubtful && !seen[key] {
					seen[key], rooms = true, append(rooms, room)
					edges = append(edges, Edge{To: []int{room.Rank}, Room: true, Doubtful: doubtful})
				}
			}
		}
	}
	return rooms, edges
}
