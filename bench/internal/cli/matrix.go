package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/matrix"
)

type matrixFlags struct {
	matrix.Matrix
	libraries       []string
	only, page      string
	list, writeOnly bool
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
	set.StringVar(&f.only, "only", "", "run the launches whose ROW.LIBRARY matches this regular expression")
	set.BoolVar(&f.Fresh, "fresh", false, "run them even if they have a result")
	set.BoolVar(&f.list, "list", false, "only list them")
	set.BoolVar(&f.writeOnly, "write-only", false, "run nothing, and write the page from the stored results")
	set.StringVar(&f.Results, "results", "dist/matrix", "the folder of result files")
	set.StringVar(&f.page, "page", "docs/performance.md", "the Markdown file to rewrite")
	set.DurationVar(&f.Timeout, "timeout", 3*time.Minute, "limit for one launch")
	return cmd
}

var librarySyntax = regexp.MustCompile(`^([\w.-]+)=\s*(\S.*)$`)

func (f *matrixFlags) parse() (err error) {
	for _, text := range f.libraries {
		parts := librarySyntax.FindStringSubmatch(text)
		if parts == nil {
			return fmt.Errorf("--mpi is %q: it must be NAME=LAUNCHER, with a name of letters, digits, '.', '-' and '_'", text)
		}
		f.Libraries = append(f.Libraries, matrix.Library{Name: parts[1], Launcher: strings.Fields(parts[2])})
	}
	if len(distinct(f.Libraries, func(l matrix.Library) string { return l.Name })) < len(f.libraries) {
		return errors.New("two --mpi have the same name")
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
