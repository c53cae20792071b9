package diagnose

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"github.com/tutti/tutti/internal/engine/wire"
)

// job plays ranks whose waits all began at time zero, and do not change by themselves.
type job struct {
	random    *rand.Rand
	now       time.Duration
	world     Comm
	inquiries []*Inquiry
	waits     [][]Wait
	// stands is what each rank says of the communicator, unless it waits in a collective.
	stands []Answer
	// underWay holds deliveries. Each happens within a tick, or else is late with this probability.
	underWay []func()
	late     float64

	questions int
	insists   [][2]int // sender and receiver
	log       strings.Builder
}

func newJob(ranks int, seed uint64) *job {
	j := &job{random: rand.New(rand.NewPCG(seed, 1)), world: Comm{ID: 1, Name: "world"}, waits: make([][]Wait, ranks), stands: make([]Answer, ranks)}
	for rank := range ranks {
		j.world.Members = append(j.world.Members, rank)
		j.inquiries = append(j.inquiries, New(Settings{Rank: rank, Ranks: ranks, Run: 1, Stretch: 1, WarnAfter: time.Hour, Errors: wire.NewErrors(nil)}))
	}
	return j
}

func (j *job) wait(rank int, w Wait) {
	w.Serial, w.Comm = uint64(len(j.waits[rank])+1), j.world
	j.waits[rank] = append(j.waits[rank], w)
}

func sendTo(rank int) Wait   { return Wait{Call: "Send", Rooms: []Room{{Rank: rank, Transfer: 1}}} }
func recvFrom(rank int) Wait { return Wait{Call: "Recv", Needs: []int{rank}} }
func recvAny() Wait          { return Wait{Call: "Recv", Kind: OnAnyMember} }

func (j *job) ring() {
	for rank := range j.waits {
		j.wait(rank, sendTo((rank+1)%len(j.waits)))
	}
}

func (j *job) note(rank int, format string, args ...any) {
	fmt.Fprintf(&j.log, "%7v  %d %s\n", j.now, rank, fmt.Sprintf(format, args...))
}

// run ticks until the given time, or until some rank has certainly broken a cycle.
func (j *job) run(until, tick time.Duration) {
	for ; j.now <= until; j.now += tick {
		for _, rank := range j.random.Perm(len(j.waits)) {
			j.look(rank)
		}
		due := j.underWay
		j.underWay = nil
		j.random.Shuffle(len(due), reflect.Swapper(due))
		for _, deliver := range due {
			if j.random.Float64() < j.late {
				j.underWay = append(j.underWay, deliver)
			} else {
				deliver()
			}
		}
		if len(j.insists) > 0 && !j.waits[j.insists[0][0]][0].Doubtful {
			return
		}
	}
}

func (j *job) look(rank int) {
	q, waits := j.inquiries[rank], j.waits[rank]
	if len(waits) == 0 || !q.Due(j.now) {
		return
	}
	for i := range waits {
		waits[i].Age = j.now
	}
	do := q.Look(j.now, waits)
	for _, ask := range do.Ask {
		j.questions++
		j.underWay = append(j.underWay, func() { j.answer(rank, ask) })
	}
	for _, insist := range do.Insist {
		j.insists = append(j.insists, [2]int{rank, insist.Room.Rank})
		j.note(rank, "insists on room at %d, certain %v", insist.Room.Rank, insist.Certain)
	}
	for _, warn := range do.Warn {
		j.note(rank, "warns of %s, blaming %v", waits[warn.Wait].Call, warn.Blamed)
	}
	for _, other := range do.Disagree {
		j.note(rank, "disagrees with %d, which called %v", other.Rank, other.Theirs)
		j.waits[rank] = nil
	}
	for _, fail := range do.Fail {
		j.note(rank, "fails: %v", fail.Err)
		j.waits[rank] = nil
	}
}

func (j *job) answer(asker int, ask Ask) {
	a, waits := j.stands[ask.Rank], j.waits[ask.Rank]
	if ask.Question.Graph {
		a = Answer{Edges: Edges(waits, ask.Rank, len(j.waits))}
	} else if len(waits) > 0 && waits[0].Collective != nil {
		a = Answer{Signature: waits[0].Collective.Signature, Blamed: j.inquiries[ask.Rank].Blame(&waits[0])}
	}
	a.Serial = ask.Question.Serial
	j.underWay = append(j.underWay, func() { j.inquiries[asker].Hear(ask.Rank, &a) })
}
