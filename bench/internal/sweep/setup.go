package sweep

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	goruntime "runtime"
	"slices"
	"time"

	"github.com/tutti/tutti/bench/internal/hostmem"
	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/release"
)

// setUp opens the gate, and describes the launch.
func (s *sweeper) setUp() (*result.File, error) {
	e := s.env
	goroutines, err := hostmem.OneProcess(e.Ctx, e.Comm)
	if err != nil {
		return nil, err
	}
	cores, err := s.cores()
	if err != nil {
		return nil, err
	}
	e.Versions = map[string]string{"tutti": release.Version(), "go": goruntime.Version()}
	file := &result.File{
		Command: s.Command, Started: time.Now().UTC().Truncate(time.Second), Versions: e.Versions,
		Ranks: e.Comm.Size(), Hosts: slices.Max(e.Comm.Hosts()) + 1, Start: "processes",
		Machine: result.Machine{
			CPU: processor(), Cores: cores, System: goruntime.GOOS + "/" + goruntime.GOARCH, Kernels: kernel.Level(),
		},
	}
	if goroutines {
		file.Start, cores = "goroutines", min(cores, goruntime.GOMAXPROCS(0))
	}
	s.noteMethod()
	return file, s.openGate(file.Ranks > cores, goroutines)
}

func (s *sweeper) noteMethod() {
	whose := map[race.Over]string{
		race.RankZero: "rank 0's", race.Mean: "the ranks' mean", race.Fastest: "the fastest rank's", race.Slowest: "the slowest rank's",
	}[s.Rules.Over]
	how := "each on freshly written input"
	if s.Rules.BackToBack {
		how = "back to back"
	}
	s.env.Note(fmt.Sprintf("times are %s, for calls %s, less the clock's own cost", whose, how))
	if s.NVLS {
		s.env.Note("allreduce's busbw is that of a reduction in the switch: algbw = busbw * p/(p+1)")
	}
}

func (s *sweeper) openGate(crowded, goroutines bool) error {
	e := s.env
	region, err := e.Region("gate", e.Comm.Size()*race.SlotBytes)
	if errors.Is(err, hostmem.ErrApart) {
		e.Note("the ranks share no memory, so each library's own barrier starts its calls")
		return nil
	} else if err != nil {
		return err
	}
	e.Gate = &race.Gate{Slots: race.Slots(region.Bytes), Rank: e.Comm.Rank(), Crowded: crowded, Goroutines: goroutines}
	return nil
}

// neighbours lists the ranks of this rank's host.
func (s *sweeper) neighbours() (ranks []int) {
	hosts := s.env.Comm.Hosts()
	for rank, host := range hosts {
		if host == hosts[s.env.Comm.Rank()] {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// cores counts the cores of this host's ranks, each of which a launcher may have bound to one.
func (s *sweeper) cores() (int, error) {
	all := make([]race.CoreSet, s.env.Comm.Size())
	err := collective.Allgather(s.env.Ctx, s.env.Comm, all, []race.CoreSet{race.Cores()})
	var union race.CoreSet
	for _, rank := range s.neighbours() {
		for i, word := range all[rank] {
			union[i] |= word
		}
	}
	return union.Len(), err
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if name := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); name != nil {
		return string(name[1])
	}
	return "unnamed processor"
}
