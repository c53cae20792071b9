// Package preload runs the MPI collectives of a program in another language on the engine,
// for cmd/libtutti. The engine's world is the ranks of one host, and MPI carries what passes between hosts.
//
// Everything here is called on the program's threads, from within its MPI calls.
package preload

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/preload/procs"
	"github.com/tutti/tutti/internal/preload/profile"
	"github.com/tutti/tutti/internal/preload/rollcall"
	"github.com/tutti/tutti/internal/preload/rules"
	"github.com/tutti/tutti/internal/preload/tally"
)

// Rank is the library's part in one process.
type Rank struct {
	MPI *mpi.Guest
	// Profile is nil unless this rank is to print one.
	Profile *profile.Profile
	// Refusal, unless it is rules.Served, is why all calls go to MPI.
	Refusal rules.Reason

	engine *engine.Engine
	host   *engine.Comm
	peers  []peer // by world rank
	// mixed says that hosts differ in their MPI, and so in their rules.
	mixed bool
	// numbering follows a communicator's name in the engine's errors, if its ranks are not the world's.
	numbering string
	tags      tags
	freed     mpi.Keyval
	comms     sync.Map // handle to *Comm

	book       *tally.Book
	stopAudits func()
}

// Hooks are what the layer of C symbols provides.
type Hooks struct {
	// Object is a handle from dlopen that reaches MPI, and Allgather is MPI's own PMPI_Allgather.
	Object, Allgather uintptr
	// Profiling says that TUTTI_PROFILE is on.
	Profiling bool
	// These are attribute callbacks. Copy copies nothing, Freed leads to Rank.Drop, and Finalizing to Rank.Finish.
	Copy, Freed, Finalizing uintptr
	// SignedIn asks the launcher whether a rank has the library. If that cannot tell, none has.
	SignedIn func(rank int) bool
}

// Start follows MPI_Init, and is collective. It returns nil if the library is to stay out of
// the way, with an MPI error code if that is because of a failure.
func Start(h Hooks) (r *Rank, code int32) {
	g, err := mpi.Visit(h.Object, h.Allgather)
	if err != nil {
		if h.Profiling {
			fmt.Fprintf(stderr{}, "tutti: all calls go to MPI: %v\n", err)
		}
		return nil, 0
	}
	r = &Rank{MPI: g}
	if err := r.start(h); err != nil {
		return nil, r.raise(g.World(), fmt.Errorf("tutti: MPI_Init: %w", err))
	}
	return r, 0
}

func (r *Rank) start(h Hooks) error {
	g := r.MPI
	rank, size, err := g.Place(g.World())
	if err != nil {
		return err
	}
	if rank == 0 && h.Profiling {
		r.Profile = new(profile.Profile)
	}
	if r.Refusal, err = r.attendance(h, rank, size); err != nil {
		return err
	}
	if r.Refusal == rules.Served {
		if err = r.meet(rank); err != nil {
			return err
		}
		if r.Refusal, err = r.join(); err != nil {
			return err
		}
	}
	if r.freed, err = g.NewKeyval(h.Copy, h.Freed); err != nil {
		return err
	}
	// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, this first one last. So
	// the program's own callbacks, which may make collective calls, come before Finish.
	finalizing, err := g.NewKeyval(h.Copy, h.Finalizing)
	if err != nil {
		return err
	}
	self, err := g.Handle("MPI_COMM_SELF")
	if err != nil {
		return err
	}
	return g.Mark(self, finalizing)
}

// attendance returns why the ranks must not make a collective call of the library's own, if so.
func (r *Rank) attendance(h Hooks, rank, size int) (_ rules.Reason, err error) {
	var complete bool
	switch {
	case size == 1:
		return rules.OneRank, nil
	case h.SignedIn(rank):
		complete, err = rollcall.Complete(r.MPI.NewPost(r.MPI.World(), 0), rank, size, h.SignedIn)
	default:
		complete = !procs.SiblingLacks(os.DirFS("/"), h.Copy)
	}
	if !complete {
		return rules.Partial, err
	}
	return rules.Served, err
}

// meet makes the library's first collective call. Ranks that could not learn that a host lacks the library wait here.
func (r *Rank) meet(rank int) (err error) {
	hint := time.AfterFunc(10*time.Second, func() {
		fmt.Fprintf(stderr{}, "tutti: MPI_Init on rank %d is still waiting for the others; preload libtutti.so on every rank\n", rank)
	})
	defer hint.Stop()
	r.MPI.Private, err = r.MPI.Dup(r.MPI.World())
	return err
}

// Finish waits for the host's other ranks, reports a disagreement that no call has, and prints the profile.
func (r *Rank) Finish() {
	if r.engine != nil {
		err := r.engine.Finish()
		r.stopAudits()
		if err != nil {
			r.raise(r.MPI.World(), err)
		}
		_ = r.engine.End(err == nil) // only a transport between hosts can fail to close
	}
	if r.Profile != nil {
		fmt.Fprintf(stderr{}, "tutti: profile of rank 0, on %s\n%v", r.MPI.Version, r.Profile)
	}
}

// raise gives err to a communicator's error handler, and returns its code.
func (r *Rank) raise(comm uintptr, err error) int32 {
	code := r.codeOf(err)
	r.MPI.Raise(comm, code)
	return code
}

// codeOf also prints err, since MPI's fatal handlers cut the text short or lose it.
func (r *Rank) codeOf(err error) int32 {
	fmt.Fprintln(stderr{}, err)
	return r.MPI.NewErrorCode(err.Error())
}
