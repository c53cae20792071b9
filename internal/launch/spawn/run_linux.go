package spawn

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/launch/control"
)

// Run runs a job and returns its exit status: 0, or that of the first rank to
// fail, which is 128 plus the signal for a rank that was killed, and 1 for one
// that failed and still exited with 0. An error means that the job did not
// start, or that its output could not be written.
func Run(cfg Config) (status int, err error) {
	if cfg.Ranks < 1 || cfg.Ranks > MaxRanks {
		return 0, fmt.Errorf("cannot start %d ranks: the number must be from 1 to %d", cfg.Ranks, MaxRanks)
	}
	if err := checkFileLimit(cfg.Ranks); err != nil {
		return 0, err
	}
	grace, err := control.ReadGrace(control.DefaultGrace)
	if err != nil {
		return 0, err
	}
	// The kernel kills the ranks when the thread that started them ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	listener, err := control.Listen()
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !signal.Ignored(unix.SIGHUP) { // as it is under nohup
		signal.Notify(signals, unix.SIGHUP)
	}
	defer signal.Stop(signals)

	out := newOutput(cfg)
	s := newSupervisor(out, grace)
	defer func() {
		if err != nil || status != 0 {
			s.kill() // what the ranks have left running
		}
		if out.finish(); err == nil && status == 0 {
			err = out.stdout.err
		}
	}()
	if err := start(cfg, listener.Address, s); err != nil {
		return 0, err
	}
	go func() {
		if err := listener.Serve(s.greet); err != nil {
			s.post(func() { s.fail(noRank, "accepting ranks: "+err.Error()) })
		}
	}()
	go s.watchChildren()
	return s.supervise(signals), nil
}

// checkFileLimit refuses a job that would run out of descriptors half started.
// Go has already raised the soft limit to the hard one.
func checkFileLimit(ranks int) error {
	const perRank, spare = 3, 16 // two pipes and a link; the listener, the memory and what starting a rank takes
	open, _ := os.ReadDir("/proc/self/fd")
	need := uint64(len(open) + perRank*ranks + spare)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err == nil && limit.Cur < need {
		return fmt.Errorf("%d ranks need %d open files, and the limit is %d; raise it with ulimit -n %[2]d, or start fewer ranks",
			ranks, need, limit.Cur)
	}
	return nil
}

// start starts every rank, from a locked thread.
func start(cfg Config, address string, s *supervisor) error {
	var allowed unix.CPUSet
	var shares []unix.CPUSet
	if cfg.Bind && unix.SchedGetaffinity(0, &allowed) == nil {
		shares = shareCPUs(&allowed, cfg.Ranks)
		defer func() { _ = unix.SchedSetaffinity(0, &allowed) }()
	}
	for rank := range cfg.Ranks {
		cmd := exec.Command(cfg.Command[0], cfg.Command[1:]...)
		cmd.Env = append(os.Environ(), control.EnvJob+"="+address,
			control.EnvRank+"="+strconv.Itoa(rank), control.EnvSize+"="+strconv.Itoa(cfg.Ranks))
		// A group of its own lets a signal reach the rank's children too, and
		// keeps the terminal from sending each signal a second time.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
		if shares != nil {
			// The child inherits this. If it is refused, the rank runs unbound.
			_ = unix.SchedSetaffinity(0, &shares[rank])
		}
		if err := startRank(cmd, rank, cfg.Stdin, s.out); err != nil {
			return fmt.Errorf("cannot start rank %d: %w", rank, err)
		}
		s.adopt(cmd)
	}
	return nil
}

func startRank(cmd *exec.Cmd, rank int, stdin *os.File, out *output) error {
	stdout, stderr, err := out.pipes(rank)
	if err != nil {
		return err
	}
	defer stdout.Close()
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if rank == 0 && isTerminal(stdin) {
		return startOnTerminal(cmd, stdin)
	} else if rank == 0 {
		cmd.Stdin = stdin
	}
	return cmd.Start()
}
