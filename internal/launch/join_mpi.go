package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/mpi"
)

// member is what the ranks of an MPI job exchange first.
type member struct {
	Card    control.Card `json:"card"`
	Machine string       `json:"machine"`
	Reach   string       `json:"reach"`
	Address string       `json:"address"` // of its control socket, or "" if it has none
	Tests   bool         `json:"tests"`   // it can be part of a suite
}

// memberSize must be the same in every version, or ranks could not even tell
// each other that they differ.
const memberSize = 1 << 10

func (j *Job) joinMPI(ctx context.Context, cfg Config, card control.Card) error {
	if !j.adopted {
		var err error
		if j.inSuite, err = suite.resume(); err != nil {
			return err
		}
	}
	testing := j.inSuite || !j.adopted && runningTests()
	if testing {
		ctx = context.WithoutCancel(ctx) // a test may well cancel its Run, and half a join would end the suite
	}
	lib, err := origin.loadLibrary()
	if err == nil {
		cfg.Log.Debug("loaded MPI", "library", lib.Path, "version", lib.Version, "abi", lib.ABI.String())
		if lib.Finalized() {
			return fmt.Errorf("the program has finalised MPI, so a job of %s cannot be joined", origin.Launcher)
		}
		err = origin.start(ctx, lib)
	}
	if err == nil {
		err = lib.CheckThread()
	}
	if err == nil {
		parent := lib.World()
		if j.adopted {
			parent = *cfg.Adopt
		}
		if j.comm, err = lib.Dup(parent); err != nil && j.adopted {
			return fmt.Errorf("adopting a communicator: %w", err)
		}
	}
	if err == nil && !j.adopted {
		err = origin.confirm(j.comm)
	}
	if err == nil {
		j.Rank, j.Size, j.watch.rank = j.comm.Rank, j.comm.Size, j.comm.Rank
		err = j.meet(ctx, cfg, member{Card: card, Tests: testing && !j.inSuite && lib.Owned() && suite.offer(cfg)})
	}
	if lib != nil && lib.Owned() {
		unlinkMPIMemory("/proc/self")
	}
	if lost, ok := errors.AsType[*LostError](err); ok {
		j.watch.witness(lost)
	} else if err != nil {
		j.Fail(j.Rank, err)
	}
	return err
}

// meet checks that all ranks agree and groups them into hosts.
//
// The ranks that can reach each other's control sockets form a circle, led by
// the lowest. It hands out one memory for each host name. A rank that fails to
// get its memory is a host of its own.
func (j *Job) meet(ctx context.Context, cfg Config, self member) error {
	card := self.Card
	self.Machine, self.Reach = machineID(), reachID()
	listener, err := control.Listen()
	if err == nil {
		defer listener.Close()
		self.Address = listener.Address
	}
	members, err := exchange(ctx, j.comm, self)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(members, func(m member) bool { return !m.Tests }) {
		j.inSuite = true
		if err := suite.open(j.comm); err != nil {
			return err
		}
	}
	type circle struct{ machine, reach string }
	circles := number(j.Size, func(rank int) circle { return circle{members[rank].Machine, members[rank].Reach} })
	j.Machines = number(j.Size, func(rank int) string { return members[rank].Machine })
	j.watch.seesAll = slices.Max(circles) == 0
	j.watch.alone = j.Size > 1 && isAlone(circles, j.Rank)

	memories := &memories{byHost: map[string]*os.File{}}
	if leader := slices.Index(circles, circles[j.Rank]); leader != j.Rank {
		var link *control.Link
		if link, j.Memory, err = control.Dial(ctx, members[leader].Address, j.Rank, card); err == nil {
			j.watch.follow(leader, link)
		}
	} else if self.Address != "" {
		j.Memory, err = memories.of(card)
		defer memories.closeExcept(j.Memory)
		go j.lead(listener, memories)
	}
	if err != nil {
		cfg.Log.Warn("cannot share memory with the ranks of this machine; using MPI instead", "rank", j.Rank, "error", err)
	}
	return j.settleHosts(ctx, circles, members)
}

// exchange returns every rank's member, if their cards agree.
func exchange(ctx context.Context, comm *mpi.Comm, self member) ([]member, error) {
	block, _ := json.Marshal(self) // only strings and numbers
	if len(block) > memberSize {
		return nil, fmt.Errorf("the TUTTI_ variables take more than %d bytes: %s", memberSize, block)
	}
	all, err := comm.Allgather(ctx, append(block, bytes.Repeat([]byte(" "), memberSize-len(block))...))
	if err != nil {
		return nil, err
	}
	members, cards := make([]member, comm.Size), make([]control.Card, comm.Size)
	for rank := range members {
		if err := json.Unmarshal(all[rank*memberSize:][:memberSize], &members[rank]); err != nil {
			return nil, fmt.Errorf("rank %d speaks another protocol version: %w", rank, err)
		}
		cards[rank] = members[rank].Card
	}
	return members, control.Agree(cards)
}

// lead welcomes the other ranks of the circle.
func (j *Job) lead(listener *control.Listener, memories *memories) {
	// If accepting fails, closing turns away the ranks that still wait.
	defer listener.Close()
	_ = listener.Serve(func(link *control.Link, hello control.Message) {
		memories.Lock()
		defer memories.Unlock()
		memory, err := memories.of(hello.Card)
		if err != nil {
			link.Send(control.Message{Kind: control.Refused, Text: err.Error()})
			link.Close()
			return
		}
		welcome := control.Message{Kind: control.Welcome}
		if memory != nil {
			welcome.Files = []*os.File{memory}
		}
		j.watch.welcome(hello.Rank, link, welcome)
	})
}

// settleHosts tells everyone who got their memory, and sets Hosts.
func (j *Job) settleHosts(ctx context.Context, circles []int, members []member) error {
	has := []byte{0}
	if j.Memory != nil {
		has[0] = 1
	}
	has, err := j.comm.Allgather(ctx, has)
	if err != nil {
		return err
	}
	type host struct {
		circle int
		name   string
	}
	j.Hosts = number(j.Size, func(rank int) host {
		if has[rank] == 0 {
			return host{circle: -1 - rank}
		}
		return host{circles[rank], members[rank].Card.Host}
	})
	if j.Memory != nil && isAlone(j.Hosts, j.Rank) {
		j.Memory.Close()
		j.Memory = nil
	}
	return nil
}

// isAlone reports whether no other rank has the number of the given one.
func isAlone(numbers []int, rank int) bool {
	return !slices.Contains(numbers[:rank], numbers[rank]) && !slices.Contains(numbers[rank+1:], numbers[rank])
}

// number gives ranks with equal keys equal numbers, in order of first appearance.
func number[K comparable](ranks int, key func(rank int) K) []int {
	numbers, seen := make([]int, ranks), map[K]int{}
	for rank := range numbers {
		k := key(rank)
		if _, ok := seen[k]; !ok {
			seen[k] = len(seen)
		}
		numbers[rank] = seen[k]
	}
	return numbers
}

// memories holds the shared memory of each host name in a circle. Once ranks are
// being welcomed, its lock is held while a memory is used.
type memories struct {
	sync.Mutex
	byHost map[string]*os.File
}

// of returns the memory for the rank with this card: nil if it is to share none.
func (m *memories) of(card control.Card) (*os.File, error) {
	if m.byHost[card.Host] != nil || card.OnlyMPI() {
		return m.byHost[card.Host], nil
	}
	memory, err := control.NewMemory()
	if err == nil {
		m.byHost[card.Host] = memory
	}
	return memory, err
}

func (m *memories) closeExcept(own *os.File) {
	m.Lock()
	defer m.Unlock()
	for _, memory := range m.byHost {
		if memory != own {
			memory.Close()
		}
	}
}
