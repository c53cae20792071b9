package preload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/preload/procs"
	"github.com/tutti/tutti/internal/preload/rules"
	"github.com/tutti/tutti/internal/preload/tally"
	"github.com/tutti/tutti/internal/transport/shm"
)

// member is what each rank tells the others.
type member struct {
	Card  control.Card `json:"card"`
	Reach string       `json:"reach"`
	// Memory is the path of a file that the rank's host uses if it is the lowest there.
	Memory  string `json:"memory"`
	Version string `json:"version"` // of MPI, on which the rules depend
	GPU     bool   `json:"gpu"`
	// Invalid says what is wrong with its settings.
	Invalid string `json:"invalid"`
}

// memberSize must be the same in every version.
const memberSize = 1 << 10

// never is how long a wait may last before it is searched for a deadlock. The engine sees
// neither the program's threads nor its other MPI calls, so it cannot tell one.
const never = math.MaxInt64 / 4

// join starts an engine among the ranks of this host, or returns why all calls go to MPI.
// It is collective.
func (r *Rank) join() (rules.Reason, error) {
	root := os.DirFS("/")
	self := member{Card: control.NewCard(engine.Protocol), Reach: procs.Reach(root), Version: r.MPI.Version, GPU: procs.MayUseGPU(root)}
	choice, err := engine.ReadChoice()
	if err != nil {
		self.Invalid = fmt.Sprintf("%.300v", err)
	}
	if file, err := control.NewMemory(); err == nil {
		defer file.Close()
		self.Memory = procs.Descriptor(root, file.Fd())
	}
	members, err := r.exchange(self)
	if err != nil {
		return 0, err
	}
	if self.Card.OnlyMPI() {
		return rules.Hosts, nil
	}
	own, neighbours := r.seat(members)
	if neighbours < len(members) {
		r.numbering = fmt.Sprintf(" (counting only the ranks of host %s)", self.Card.Host)
	}
	memory, pages := mapMemory(members[own.host].Memory, neighbours)
	failed := []byte{0}
	if pages == nil {
		failed[0] = 1
	}
	if failed, err = r.MPI.Allgather(r.MPI.Private.Handle, r.MPI.Private.Size, failed); err != nil || slices.Contains(failed, 1) {
		return rules.NoMemory, err
	}
	place, hosts := own.place, make([]int, neighbours)
	r.book = tally.NewBook(pages, place)
	r.engine = engine.New(engine.Placement{Rank: place, World: team.World(hosts), Local: shm.NewEndpoint(memory, place, len(hosts))})
	_, r.host, err = r.engine.Begin(context.Background(), engine.Settings{
		Choice: choice, Machines: hosts, Log: slog.New(slog.DiscardHandler), WarnAfter: never,
		Program: context.Background(), Fail: func(err *fault.Error) { r.engine.Announce(err) }, Meanwhile: r.meanwhile,
	})
	r.stopAudits = r.startAudits()
	return rules.Served, err
}

// meanwhile advances MPI's transfers during a wait. Once the job has failed, the wait may be
// that of a goroutine, which must not call MPI.
func (r *Rank) meanwhile() {
	if r.engine.Failure() == nil {
		r.MPI.Progress()
	}
}

// peer is what a rank keeps of a member.
type peer struct {
	// host is the lowest rank that shares memory with it, and place is its rank among those.
	host, place int
	gpu         bool
}

// seat fills in the peers, and returns this rank's and how many its host has.
func (r *Rank) seat(members []member) (own peer, neighbours int) {
	hosts, counts := map[[3]string]int{}, map[int]int{}
	for rank, m := range members {
		key := [...]string{m.Reach, m.Card.Host, m.Version}
		host, known := hosts[key]
		if !known {
			host, hosts[key] = rank, rank
		}
		r.peers, r.mixed = append(r.peers, peer{host, counts[host], m.GPU}), r.mixed || m.Version != members[0].Version
		counts[host]++
	}
	own = r.peers[r.MPI.Private.Rank]
	return own, counts[own.host]
}

// exchange returns every rank's member, if their settings are valid and agree.
func (r *Rank) exchange(self member) ([]member, error) {
	block, _ := json.Marshal(self) // only strings and numbers
	block = append(block, bytes.Repeat([]byte(" "), memberSize)...)[:memberSize]
	all, err := r.MPI.Allgather(r.MPI.Private.Handle, r.MPI.Private.Size, block)
	if err != nil {
		return nil, err
	}
	members, cards := make([]member, r.MPI.Private.Size), make([]control.Card, r.MPI.Private.Size)
	for rank := range members {
		m := &members[rank]
		if err := json.Unmarshal(all[rank*memberSize:][:memberSize], m); err != nil {
			return nil, fmt.Errorf("rank %d has another version of the library, or overlong TUTTI_ variables: %w", rank, err)
		}
		if m.Invalid != "" {
			return nil, errors.New(m.Invalid)
		}
		cards[rank] = m.Card
	}
	return members, control.Agree(cards)
}

// mapMemory returns the engine's part of a file and the tallies', or no pages if it cannot be had.
func mapMemory(path string, ranks int) (*shm.Mapped, []tally.Page) {
	const mostPerRank = 64 << 20 // of the file, at the most ranks
	if target, _ := os.Readlink(path); !strings.HasPrefix(target, "/memfd:tutti") || procs.LimitsFiles(os.DirFS("/"), uint64(ranks)*mostPerRank) {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	memory, err := shm.Map(file, ranks)
	if err != nil {
		return nil, nil
	}
	pages, _ := tally.Map(file, memory.Len(), ranks)
	return memory, pages
}
