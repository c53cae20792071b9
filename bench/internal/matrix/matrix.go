// Package matrix races everything that users call against several MPI
// libraries, and writes the results into a page of the manual.
package matrix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti/tutti/bench/internal/result"
)

// Library is an MPI library, and the command that starts a job under it when
// given -n RANKS PROGRAM.
type Library struct {
	Name     string
	Launcher []string
}

// Matrix says where to run and where to write.
type Matrix struct {
	// Program has the commands bench and run.
	Program   string
	Libraries []Library
	// Fabrics serve only the rows that send all traffic through MPI. Hosts put half of a
	// job's ranks on each of two hosts.
	Fabrics, Hosts []Library
	// Results is the folder of result files, one for each launch.
	Results string
	// Only picks the launches to run, by name.
	Only *regexp.Regexp
	// Repeats is how often each row is launched under each library.
	Repeats int
	// Fresh runs even the launches that have a complete result.
	Fresh   bool
	Timeout time.Duration
	Log     io.Writer
}

// launch is one row under one launcher.
type launch struct {
	row
	Library
	// repeat counts the launches before it of the same row and library.
	repeat int
}

func (l launch) name() string {
	if l.repeat > 0 {
		return fmt.Sprintf("%s.%s~%d", l.row.name, l.Name, l.repeat+1)
	}
	return l.row.name + "." + l.Name
}

func (m *Matrix) launches(r row) (all []launch) {
	libraries := map[start][]Library{
		underEachMPI:   m.Libraries,
		throughEachMPI: slices.Concat(m.Libraries, m.Fabrics),
		onTwoHosts:     m.Hosts,
		underTuttiRun:  {{"processes", []string{m.Program, "run"}}},
		asGoroutines:   {{Name: "goroutines"}},
	}[r.start]
	for _, library := range libraries {
		// MPICH spins, so with more ranks than cores one of its long calls takes a minute.
		if r.ranks <= max(runtime.NumCPU(), 2) || !strings.HasPrefix(library.Name, "mpich") {
			all = append(all, launch{row: r, Library: library})
		}
	}
	return all
}

func (m *Matrix) chosen() (chosen []launch) {
	for _, s := range sections {
		for _, r := range s.rows {
			chosen = append(chosen, slices.DeleteFunc(m.launches(r), func(l launch) bool { return !m.Only.MatchString(l.name()) })...)
		}
	}
	return chosen
}

// repeated returns all of the chosen launches and then all again, so that the repeats of one
// lie minutes apart.
func (m *Matrix) repeated() (all []launch) {
	for repeat := range max(m.Repeats, 1) {
		for _, l := range m.chosen() {
			l.repeat = repeat
			all = append(all, l)
		}
	}
	return all
}

func (m *Matrix) path(l launch) string { return filepath.Join(m.Results, l.name()+".json") }

// load returns a launch's stored result, or nil if it has no complete one.
func (m *Matrix) load(l launch) (*result.File, error) {
	f, err := result.Load(m.path(l))
	if errors.Is(err, fs.ErrNotExist) || err == nil && !f.Complete {
		return nil, nil
	}
	return f, err
}

const onlyMPI = "TUTTI_TRANSPORT=mpi"

func (m *Matrix) command(l launch) []string {
	ranks := strconv.Itoa(l.ranks)
	bench := slices.Concat([]string{m.Program, "bench"}, strings.Fields(l.args), []string{"--json", m.path(l)})
	if l.start == asGoroutines {
		return append(bench, "--ranks", ranks)
	}
	if l.start == throughEachMPI {
		bench = append([]string{"env", onlyMPI}, bench...)
	}
	return slices.Concat(l.Launcher, []string{"-n", ranks}, bench)
}

// List prints the name and arguments of each chosen launch.
func (m *Matrix) List(w io.Writer) {
	for _, l := range m.chosen() {
		fmt.Fprintf(w, "%-36s %d ranks: bench %s\n", l.name(), l.ranks, l.args)
	}
}

// Run runs the chosen launches, one at a time. A failure does not stop the rest.
func (m *Matrix) Run(ctx context.Context) (failures error) {
	chosen := m.repeated()
	if len(chosen) == 0 {
		return fmt.Errorf("no launch has a name that matches %q: --list shows them", m.Only)
	}
	if err := os.MkdirAll(m.Results, 0o777); err != nil {
		return err
	}
	for i, l := range chosen {
		if stored, _ := m.load(l); stored != nil && stored.Wrong() == 0 && !m.Fresh {
			continue
		}
		began := time.Now()
		if err := m.runOne(ctx, l); ctx.Err() != nil {
			return errors.Join(failures, errors.New("interrupted: the same command resumes"))
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.name(), err))
			fmt.Fprintf(m.Log, "%s failed: %v\n", l.name(), err)
		}
		fmt.Fprintf(m.Log, "%4d of %d  %-36s %5.1f s\n", i+1, len(chosen), l.name(), time.Since(began).Seconds())
	}
	return failures
}

func (m *Matrix) runOne(ctx context.Context, l launch) error {
	// An earlier result must not pass for this launch's.
	if err := os.Remove(m.path(l)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	words := m.command(l)
	job := exec.CommandContext(ctx, words[0], words[1:]...)
	var complaints strings.Builder
	job.Stderr = &complaints
	job.Cancel, job.WaitDelay = func() error { return job.Process.Signal(os.Interrupt) }, 5*time.Second
	if err := job.Run(); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("%w\n%s", err, strings.TrimSpace(complaints.String())))
	}
	return nil
}
