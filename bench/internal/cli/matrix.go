package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/matrix"
)

type matrixFlags struct {
	matrix.Matrix
	libraries, fabrics, hosts []string
	only, page                string
	list, writeOnly           bool
}

func matrixCommand() *cobra.Command {
	var f matrixFlags
	cmd := &cobra.Command{
		Use:   "matrix",
		Short: "Race every kind of call against MPI libraries, and write the tables",
		Long: "Run a fixed list of benchmarks under each library, keeping one result file for each launch, then\n" +
			"rewrite the page between its two markers from all stored results. Launches that have a result are\n" +
			"skipped, so the same command resumes after an interruption.",
		Example: `  tutti matrix --mpi openmpi="mpirun.openmpi --oversubscribe" --mpi mpich=mpirun.mpich --only '^allreduce\.'`,
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	set := cmd.Flags()
	set.StringArrayVar(&f.libraries, "mpi", nil, "NAME=LAUNCHER, once for each library; the launcher's words are split at spaces")
	set.StringArrayVar(&f.fabrics, "fabric", nil, "like --mpi, but only for the rows that send all traffic through MPI")
	set.StringArrayVar(&f.hosts, "hosts", nil, "like --mpi, for a launcher that divides the ranks between two hosts")
	set.StringVar(&f.only, "only", "", "run the launches whose ROW.LIBRARY matches this regular expression")
	set.IntVar(&f.Repeats, "launches", 5, "how often to launch each row under each library")
	set.BoolVar(&f.Fresh, "fresh", false, "run them even if they have a result")
	set.BoolVar(&f.list, "list", false, "only list them")
	set.BoolVar(&f.writeOnly, "write-only", false, "run nothing, and write the page from the stored results")
	set.StringVar(&f.Results, "results", "dist/matrix", "the folder of result files")
	set.StringVar(&f.page, "page", "docs/performance.md", "the Markdown file to rewrite")
	set.DurationVar(&f.Timeout, "timeout", 3*time.Minute, "limit for one launch")
	return cmd
}

var librarySyntax = regexp.MustCompile(`^([\w.-]+)=\s*(\S.*)$`)

func parseLibraries(flag string, texts []string) (libraries []matrix.Library, err error) {
	for _, text := range texts {
		parts := librarySyntax.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("%s is %q: it must be NAME=LAUNCHER, with a name of letters, digits, '.', '-' and '_'", flag, text)
		}
		libraries = append(libraries, matrix.Library{Name: parts[1], Launcher: strings.Fields(parts[2])})
	}
	return libraries, nil
}

func (f *matrixFlags) parse() (err error) {
	var errs [3]error
	f.Libraries, errs[0] = parseLibraries("--mpi", f.libraries)
	f.Fabrics, errs[1] = parseLibraries("--fabric", f.fabrics)
	f.Hosts, errs[2] = parseLibraries("--hosts", f.hosts)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if all := slices.Concat(f.Libraries, f.Fabrics, f.Hosts); len(distinct(all, func(l matrix.Library) string { return l.Name })) < len(all) {
		return errors.New("two launchers have the same name")
	}
	if f.Only, err = regexp.Compile(f.only); err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	f.Program, err = os.Executable()
	return err
}

func (f *matrixFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.parse(); err != nil {
		return err
	}
	if f.Log = cmd.ErrOrStderr(); f.list {
		f.List(cmd.OutOrStdout())
		return nil
	}
	if _, err := matrix.OpenPage(f.page); err != nil {
		return err
	}
	var failures error
	if !f.writeOnly {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		failures = f.Run(ctx)
	}
	// The page is read again, since it may have been edited during the run.
	page, err := matrix.OpenPage(f.page)
	if err == nil {
		err = f.Write(page)
	}
	return errors.Join(failures, err)
}
