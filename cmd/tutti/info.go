package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	goruntime "runtime"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/gpu"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/mpi"
)

func infoCommand() *cobra.Command {
	var library string
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show the launcher, MPI libraries, hosts, SIMD level and GPUs found",
		Long: `Info shows what a program would find here, and what to do about anything missing.
Under a launcher (mpirun -n 4 tutti info) it joins the job and shows its hosts.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if library == "" {
				return info(cmd.Context(), cmd.OutOrStdout())
			}
			lib, err := mpi.Load(library)
			if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), describeLibrary(lib))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&library, "library", "", "only load this MPI library and show its version")
	return cmd
}

// section is a label and the lines beside it.
type section struct {
	label string
	lines []string
}

func info(ctx context.Context, out io.Writer) error {
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	job, err := launch.Join(ctx, launch.Config{Grace: control.DefaultGrace})
	if err != nil {
		return err
	}
	var sections []section
	if job == nil {
		sections = []section{
			{"launcher", []string{"none: ranks are goroutines; for processes use tutti run, mpirun or srun"}},
			{"MPI", installedMPI(ctx)},
		}
	} else {
		sections = describeJob(job)
		if err := emptyRun(job); err != nil || job.Rank != 0 {
			return err
		}
	}
	sections = append(sections,
		section{"processor", []string{fmt.Sprintf("%s/%s, %d usable by this process",
			goruntime.GOOS, goruntime.GOARCH, goruntime.NumCPU())}},
		section{"SIMD", []string{kernel.Level()}},
		section{"GPU", gpu.Describe()},
	)

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, s := range sections {
		fmt.Fprintf(table, "%s\t%s\n", s.label, strings.Join(s.lines, "\n\t"))
	}
	return table.Flush()
}

// emptyRun leaves the job in good order.
func emptyRun(job *launch.Job) error {
	remote, err := job.Begin(control.DefaultGrace)
	if err == nil && remote != nil {
		err = remote.Close()
	}
	if err != nil {
		return err
	}
	return job.End()
}

func describeJob(job *launch.Job) []section {
	library := "not used by this launcher"
	if lib := mpi.Active(); lib != nil {
		library = describeLibrary(lib)
	}
	var ranksOf [][]string
	for rank, host := range job.Hosts {
		if host == len(ranksOf) {
			ranksOf = append(ranksOf, nil)
		}
		ranksOf[host] = append(ranksOf[host], strconv.Itoa(rank))
	}
	var hosts []string
	for host, ranks := range ranksOf {
		line := fmt.Sprintf("host %d: rank %s", host, ranks[0])
		if len(ranks) > 1 {
			line = fmt.Sprintf("host %d: ranks %s, sharing memory", host, strings.Join(ranks, ", "))
		}
		hosts = append(hosts, line)
	}
	return []section{
		{"launcher", []string{fmt.Sprintf("%s, world size %d", launch.Started().Launcher, job.Size)}},
		{"MPI", []string{library}},
		{"hosts", hosts},
	}
}

func describeLibrary(lib *mpi.Library) string {
	return fmt.Sprintf("%s, %s, %s", lib.Version, lib.ABI, lib.Path)
}

func installedMPI(ctx context.Context) (lines []string) {
	if path := os.Getenv("TUTTI_MPI_LIB"); path != "" {
		lines = append(lines, "TUTTI_MPI_LIB: "+probe(ctx, path))
	}
	for _, install := range launch.Installs() {
		found := "no library in its prefix; set TUTTI_MPI_LIB if jobs find none"
		if install.Library != "" {
			found = probe(ctx, install.Library)
		}
		lines = append(lines, install.Command+": "+found)
	}
	if len(lines) == 0 {
		return []string{"none on PATH. Only jobs on several hosts need it: install Open MPI, MPICH or Intel MPI, or load its module"}
	}
	return lines
}

// probe describes a library from a process of its own, as two MPI libraries
// cannot share one.
func probe(ctx context.Context, library string) string {
	self, err := os.Executable()
	var text []byte
	if err == nil {
		text, err = exec.CommandContext(ctx, self, "info", "--library", library).CombinedOutput()
	}
	if err != nil {
		reason, _, _ := strings.Cut(strings.TrimPrefix(string(text), "tutti: "), "\n")
		return fmt.Sprintf("%s does not load (%v): %s", library, err, reason)
	}
	return string(text)
}
