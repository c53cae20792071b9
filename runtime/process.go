package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"sync"
	"syscall"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/internal/transport/inproc"
	"github.com/tutti/tutti/internal/transport/shm"
)

// member is this process as a rank of a job.
type member struct {
	job    *launch.Job
	engine *engine.Engine
	local  *shm.Endpoint
	memory *shm.Mapped // nil if the rank is alone on its host
}

// process holds what a launched process keeps from one Run to the next. Peers
// may send the next Run's first frames while this one ends.
var process struct {
	sync.Mutex
	running bool
	member  *member
}

// claim returns this process's place in its job, or nil if it has none.
func (r *run) claim() (*member, error) {
	process.Lock()
	defer process.Unlock()
	if process.running {
		return nil, fault.New(ErrArgument, "Run", nil, "under a launcher, a process can be in one Run at a time")
	}
	m := process.member
	if m == nil || r.adopt != nil {
		job, err := launch.Join(r.ctx, launch.Config{Protocol: engine.Protocol, Log: r.log, Adopt: r.adopt, Grace: r.grace})
		if err != nil && !launch.Launched() {
			return nil, badSetting(err)
		} else if job == nil || err != nil {
			return nil, err
		}
		if m, err = newMember(job); err != nil {
			job.Fail(job.Rank, err)
			return nil, err
		}
		if !job.ServesOneRun() {
			process.member = m
		}
	}
	if err := m.engine.Failure(); err != nil {
		return nil, err
	}
	process.running = true
	return m, nil
}

func newMember(job *launch.Job) (*member, error) {
	m, world := &member{job: job}, team.World(job.Hosts)
	neighbours := world.Neighbours(job.Rank)
	if job.Memory == nil {
		m.local = inproc.New(1)[0]
	} else {
		var err error
		if m.memory, err = shm.Map(job.Memory, len(neighbours)); errors.Is(err, syscall.EFBIG) {
			return nil, fmt.Errorf("rank %d: %w; shared memory counts as a file, so raise ulimit -f", job.Rank, err)
		} else if err != nil {
			return nil, fmt.Errorf("rank %d: %w", job.Rank, err)
		}
		m.local = shm.NewEndpoint(m.memory, slices.Index(neighbours, job.Rank), len(neighbours))
		m.local.UseHeap(func() (*os.File, error) { return job.Memory, nil })
	}
	m.engine = engine.New(engine.Placement{Rank: job.Rank, World: world, Local: m.local})
	return m, nil
}

// asProcess plays one rank, if a launcher or the program's own MPI made this
// process one.
func (r *run) asProcess() (launched bool, err error) {
	goruntime.LockOSThread() // MPI cares which thread calls it
	unlock := sync.OnceFunc(goruntime.UnlockOSThread)
	defer unlock()
	m, err := r.claim()
	if m == nil {
		return false, err
	}
	defer r.release(m)
	if !m.job.NeedsThread() {
		unlock() // a locked goroutine pays two context switches for each wait on another
	}

	e, s := m.engine, r.settings(m.engine)
	observed, err := observeProcess(r.config, e.Rank())
	if err != nil {
		m.job.Fail(e.Rank(), err)
		return true, err
	}
	if s.Remote, err = m.job.Begin(r.grace); err != nil {
		return true, err
	}
	s.Machines, s.Observer, r.engines = m.job.Machines, observed.observer(e.Rank(), len(m.job.Hosts)), []*engine.Engine{e}
	r.announce = func(cause *fault.Error, by ending) bool {
		culprit := e.Rank()
		if len(cause.Ranks) > 0 {
			culprit = cause.Ranks[0]
		}
		shutdown := by == byShutdown || by == byError && (r.program.Err() != nil || e.HeardOfShutdown())
		m.job.FailRun(culprit, cause, shutdown)
		if e.Announce(cause) {
			m.job.Spread(culprit, cause, shutdown)
		}
		return shutdown
	}
	r.muster = func() {
		if err := m.job.Muster(e.Listen); err != nil {
			r.lose(e, err)
		}
	}
	over := make(chan struct{})
	go r.watch(m, over)

	epilogue := func() error {
		e.StopObserving()
		return observed.gather(r.ctx, (*Comm)(e.Closing()))
	}
	recovered := false
	r.play(e, s, epilogue, func(closed bool) { // not after play, which t.FailNow leaves by another way
		close(over)
		recovered = r.outcome(nil) != nil && m.job.Recover(closed)
	})
	if err = r.outcome(nil); err == nil {
		return true, m.job.End()
	}
	if e.Rank() > 0 { // the other ranks cannot be asked any more
		observed.profiles = nil
	}
	err = r.outcome(observed.finish(false))
	if !recovered {
		exitUnderSlurm(err)
		m.job.YieldToCulprit()
	}
	return true, err
}

// exitUnderSlurm fails the job for certain: srun knows only exit statuses, and the
// program might drop the error.
func exitUnderSlurm(err error) {
	if launch.Started().Launcher == launch.Slurm {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// watch fails the run if another process of the job dies.
func (r *run) watch(m *member, over <-chan struct{}) {
	select {
	case <-over:
	case err := <-m.job.Lost():
		r.lose(m.engine, err)
	}
}

// lose ends the run on the launcher's word that another process has left it.
func (r *run) lose(e *engine.Engine, err error) {
	e.Listen() // a rank that failed has said why before it went
	by, cause := byCrash, fault.New(ErrPeerFailed, "Run", nil, "%v", err)
	if lost, ok := errors.AsType[*launch.LostError](err); ok && lost.Rank >= 0 {
		if cause.Ranks = []int{lost.Rank}; lost.Shutdown {
			by = byShutdown
		}
	}
	cause = cmp.Or(e.Failure(), cause)
	r.fail(cause, cause, by)
}

func (r *run) release(m *member) {
	process.Lock()
	defer process.Unlock()
	process.running = false
	// After a failure, a goroutine of the program may still be in the memory.
	if m.job.ServesOneRun() && m.memory != nil && r.outcome(nil) == nil {
		m.local.Heap().Close()
		_ = m.memory.Close() // unmapping what was mapped cannot fail
	}
}
