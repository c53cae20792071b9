package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/model"
)

// Reader turns measured points into jobs for the model.
type Reader struct {
	Find func(name string, which schedule.Collective) (schedule.Algorithm, error)
	// Guess lists what a library may have run, where a point does not say.
	Guess func(which schedule.Collective, ranks, hosts int) []schedule.Algorithm
	// Asked is the collective to be predicted.
	Asked schedule.Collective
}

// certainty is how well a point's schedule is known. Only the best that a launch has counts.
type certainty int

const (
	named certainty = iota
	// chosen is the automatic choice, which may take a path that is no schedule.
	chosen
	guessedOfAsked
	guessed
	unusable
)

// Evidence is the measured points of a launch that the model can play.
type Evidence struct {
	points []model.Point
	// omitted counts the other points, by what they are of.
	omitted map[string]int
	guesses []string
	crowded bool
}

// Gather picks the points of a launch.
func (r Reader) Gather(f *result.File) (Evidence, error) {
	if f.Start == result.Modelled {
		return Evidence{}, errors.New("it holds predictions, not measurements")
	}
	points, certainties, best := make([]model.Point, len(f.Points)), make([]certainty, len(f.Points)), guessed
	whats := make([]string, len(f.Points))
	for i, p := range f.Points {
		points[i], certainties[i], whats[i] = r.read(f, p)
		best = min(best, certainties[i])
	}
	e := Evidence{omitted: map[string]int{}, crowded: f.Machine.Cores > 0 && f.Ranks > f.Hosts*f.Machine.Cores}
	for i, p := range points {
		if certainties[i] != best {
			e.omitted[whats[i]]++
			continue
		}
		if e.points = append(e.points, p); best >= guessedOfAsked {
			for _, a := range append([]schedule.Algorithm{p.Algorithm}, p.Others...) {
				if !slices.Contains(e.guesses, a.Name()) {
					e.guesses = append(e.guesses, a.Name())
				}
			}
		}
	}
	return e, nil
}

// read also says what the point is of, in case it is left out.
func (r Reader) read(f *result.File, p result.Point) (point model.Point, c certainty, what string) {
	spec, err := subject.Find(p.Subject)
	oneMessage := p.Subject == "pingpong" && f.Ranks == 2
	switch {
	case err != nil || !oneMessage && (spec.Kind != subject.Collective || spec.Collective.Uneven()):
		return point, unusable, p.Subject
	case p.Rival:
		return point, unusable, "the rival " + p.Contender
	case p.Wrong > 0:
		return point, unusable, "wrong results"
	}
	t, _ := subject.FindType(p.Type)
	point = model.Point{Job: newJob(spec, cmp.Or(t, subject.Types[0])), Seconds: p.Micros / 1e6}
	point.Ranks, point.RanksPerHost, point.Root, point.Bytes = f.Ranks, (f.Ranks+f.Hosts-1)/f.Hosts, max(p.Root, 0), p.Bytes
	if oneMessage {
		point.Collective, point.Algorithm = schedule.Broadcast, schedule.Direct
		return point, guessed, p.Subject
	}
	point.Algorithm, err = r.Find(cmp.Or(p.Algorithm, p.Named()), spec.Collective)
	switch {
	case err == nil && (p.Algorithm == "" || p.Algorithm == p.Named()):
		return point, named, ""
	case err == nil:
		return point, chosen, "the automatic choice"
	case p.Algorithm != "":
		return point, unusable, "the unknown algorithm " + p.Algorithm
	}
	guesses := r.Guess(spec.Collective, f.Ranks, f.Hosts)
	if point.Algorithm, point.Others, c = guesses[0], guesses[1:], guessed; spec.Collective == r.Asked {
		c = guessedOfAsked
	}
	return point, c, p.Subject + " by " + p.Contender
}

// Empty reports whether no point can be played.
func (e Evidence) Empty() bool { return len(e.points) == 0 }

// Omissions returns a clause about the points that were left out, if any were.
func (e Evidence) Omissions() string {
	var counts []string
	for _, what := range slices.Sorted(maps.Keys(e.omitted)) {
		counts = append(counts, fmt.Sprintf("%d of %s", e.omitted[what], what))
	}
	if len(counts) == 0 {
		return ""
	}
	return "; points left out: " + strings.Join(counts, ", ")
}

// Fit returns the machine that best explains the evidence. Parameters that no
// point depends on keep their values in start.
func Fit(evidence []Evidence, start model.Machine) (model.Machine, error) {
	var points []model.Point
	for _, e := range evidence {
		points = append(points, e.points...)
	}
	return model.Fit(points, start)
}

// Judge states how far the machine's predictions are from the evidence.
func (e Evidence) Judge(machine model.Machine) (string, error) {
	if e.Empty() {
		return "nothing in one launch" + e.Omissions(), nil
	}
	median, worst, err := machine.Errors(e.points)
	verdict := fmt.Sprintf("error %.0f%% in the median and %.0f%% at worst, over %d points on %d ranks",
		100*median, 100*worst, len(e.points), e.points[0].Ranks)
	if e.crowded {
		verdict += ", which shared cores, as the model's ranks do not"
	}
	if len(e.guesses) > 0 {
		verdict += "; it names no algorithm, so each point is taken for the fastest of " + strings.Join(e.guesses, ", ")
	}
	return verdict + e.Omissions(), err
}
