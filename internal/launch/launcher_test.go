package launch

import (
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// environment is os.Getenv for "NAME=value NAME=value".
func environment(settings string) func(string) string {
	values := map[string]string{}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func lineage(nearestFirst ...ancestor) iter.Seq[ancestor] { return slices.Values(nearestFirst) }

func TestShellOfSrunIsNoLauncher(t *testing.T) {
	const pty = "SLURM_PTY_PORT=9 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS="
	stepd, script := ancestor{launcher: Slurm}, ancestor{environ: strings.Fields(pty)}
	shell := ancestor{environ: script.environ, interactive: true}
	for name, c := range map[string]struct {
		env       string
		ancestors iter.Seq[ancestor]
		want      Launcher
	}{
		"with PMIx":         {pty + "1 PMIX_RANK=0", lineage(shell, stepd), None},
		"with PMI":          {pty + "1 PMI_RANK=0", lineage(shell, stepd), None},
		"of four tasks":     {pty + "4", lineage(script, shell, stepd), None},
		"under tmux":        {pty + "4", lineage(script, ancestor{}), None},
		"the task itself":   {pty + "4", lineage(stepd), Slurm},
		"the task's script": {pty + "4", lineage(script, stepd), Slurm},
		"Slurm is hidden":   {pty + "4", lineage(ancestor{hidden: true}), Slurm},
		"in a container":    {pty + "4", lineage(script), Slurm},
		"another task":      {pty + "4 SLURM_PROCID=1", lineage(ancestor{}), Slurm},
	} {
		got, _ := readOrigin(environment(c.env), 1, c.ancestors)
		assert.Equal(t, c.want, got.Launcher, name)
	}
}

func TestReadOrigin(t *testing.T) {
	const step = " SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1"
	for name, c := range map[string]struct {
		env  string
		want Origin
	}{
		"nothing":              {"", Origin{}},
		"a batch script":       {"SLURM_JOB_ID=3 SLURM_PROCID=0 SLURM_NTASKS=8", Origin{}},
		"salloc's shell":       {"SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0", Origin{}},
		"srun --pty":           {"SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PTY_PORT=9", Origin{}},
		"srun":                 {"PMIX_RANK=1" + step, Origin{Launcher: Slurm, Rank: 1, Size: 2, pmix: true}},
		"Open MPI within srun": {"OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5" + step, Origin{Launcher: OpenMPI, Rank: 5, Size: 8}},
		"Hydra within srun":    {"MPI_LOCALNRANKS=4 PMI_SIZE=8 PMI_RANK=5" + step, Origin{Launcher: Hydra, Rank: 5, Size: 8, pmi: true}},
		"tutti run in srun":    {"TUTTI_JOB=@a TUTTI_RANK=2 TUTTI_SIZE=3" + step, Origin{Launcher: Tutti, Rank: 2, Size: 3}},
		"mpirun_rsh":           {"MV2_COMM_WORLD_SIZE=4 PMI_ID=3", Origin{Launcher: MVAPICH, Rank: 3, Size: 4}},
		"PALS":                 {"PALS_RANKID=5 PALS_LOCAL_SIZE=2", Origin{Launcher: Cray, Rank: 5, least: 2}},
		"Hydra by a port":      {"MPI_LOCALNRANKS=2 PMI_ID=1", Origin{Launcher: Hydra, Rank: 1, least: 2}},
		"PMIx alone":           {"PMIX_RANK=4", Origin{Launcher: Other, Rank: 4, pmix: true}},
	} {
		got, _ := readOrigin(environment(c.env), 1, lineage())
		assert.Equal(t, c.want, got, name)
	}
}

func TestNearestLauncherCounts(t *testing.T) {
	const (
		tutti   = " TUTTI_JOB=@a TUTTI_RANK=0 TUTTI_SIZE=1"
		openMPI = " OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 PMIX_RANK=1 PMIX_NAMESPACE=a"
		hydra   = " MPI_LOCALNRANKS=3 PMI_SIZE=3 PMI_RANK=2 PMI_FD=6"
		step    = " SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3"
	)
	process := func(l Launcher, env string) ancestor { return ancestor{launcher: l, environ: strings.Fields(env)} }
	_, claim := readOrigin(environment(hydra), 100, lineage())
	claimed := hydra + " " + envClaim + "=" + claim
	underHydra := Origin{Launcher: Hydra, Rank: 2, Size: 3, pmi: true}
	for name, c := range map[string]struct {
		env       string
		ancestors iter.Seq[ancestor]
		want      Origin
	}{
		"Hydra in tutti run":  {tutti + hydra, lineage(process(Hydra, tutti)), underHydra},
		"Hydra in Open MPI":   {openMPI + hydra, lineage(process(None, openMPI+hydra), process(Hydra, openMPI)), underHydra},
		"Hydra in its like":   {claimed, lineage(process(Hydra, claimed)), underHydra},
		"a child of its rank": {claimed, lineage(process(None, hydra), process(Hydra, "")), Origin{}},
		"a renamed Hydra":     {tutti + hydra, lineage(process(None, tutti)), underHydra},
		"srun in tutti run":   {tutti + step, lineage(process(Slurm, "")), Origin{Launcher: Slurm, Rank: 3, Size: 4}},
		"tutti run in srun":   {tutti + step, lineage(process(None, step), process(Slurm, "")), Origin{Launcher: Tutti, Size: 1}},
		"prterun in srun": {
			step + " PMIX_RANK=1 PMIX_NAMESPACE=b", lineage(process(OpenMPI, step)), Origin{Launcher: Other, Rank: 1, pmix: true},
		},
		"a script that imitates PMI": {
			openMPI + " PMI_RANK=1", lineage(process(None, openMPI), process(OpenMPI, "")),
			Origin{Launcher: OpenMPI, Rank: 1, Size: 2, pmix: true, pmi: true},
		},
	} {
		got, _ := readOrigin(environment(c.env), 1, c.ancestors)
		assert.Equal(t, c.want, got, name)
	}
}

func TestOnlyTheFirstProcessIsTheRank(t *testing.T) {
	env := "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1"
	_, claim := readOrigin(environment(env), 100, lineage())
	env += " " + envClaim + "=" + claim
	launcher := func(env string, pid int) Launcher {
		o, _ := readOrigin(environment(env), pid, lineage())
		return o.Launcher
	}
	assert.Equal(t, OpenMPI, launcher(env, 100), "after exec")
	assert.Equal(t, None, launcher(env, 101), "a child")
	assert.Equal(t, Tutti, launcher(env+" TUTTI_JOB=@a", 102), "a rank of the child's own job")
}

func TestInstalls(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("MPI is loaded on Linux only")
	}
	prefix, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, file := range []string{"bin/orterun", "bin/mpiexec.hydra", "lib/libmpi.so.40", "lib/release/libmpi.so.12"} {
		require.NoError(t, os.MkdirAll(filepath.Join(prefix, filepath.Dir(file)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(prefix, file), nil, 0o600))
	}
	for _, link := range []string{"mpirun", "mpiexec"} {
		require.NoError(t, os.Symlink("orterun", filepath.Join(prefix, "bin", link)))
	}
	t.Setenv("PATH", prefix+"/bin")
	assert.Equal(t, []Install{
		{prefix + "/bin/mpirun", prefix + "/bin/orterun", prefix + "/lib/libmpi.so.40"},
		{prefix + "/bin/mpiexec.hydra", prefix + "/bin/mpiexec.hydra", prefix + "/lib/release/libmpi.so.12"},
	}, Installs())

	t.Chdir(prefix)
	assert.Empty(t, existing([]string{"lib", "./lib"}, openMPINames), "relative folders")
}

func TestVendorsLibrariesAreFound(t *testing.T) {
	for file, c := range map[string]struct {
		variable string
		launcher Launcher
	}{
		"libmpi_gnu_123.so.12": {"CRAY_MPICH_DIR", Cray}, "libmpi_nvidia.so.12": {"MPICH_DIR", Slurm},
		"libmpi_ibm.so.3": {"MPI_ROOT", OpenMPI},
	} {
		prefix := t.TempDir()
		t.Setenv(c.variable, prefix)
		library, wrapper := filepath.Join(prefix, "lib", file), filepath.Join(prefix, "lib", "libmpifort_gnu_123.so.12")
		require.NoError(t, os.Mkdir(filepath.Dir(library), 0o700))
		require.NoError(t, os.WriteFile(library, nil, 0o600))
		require.NoError(t, os.WriteFile(wrapper, nil, 0o600))
		found := existing(searchFolders(""), Origin{Launcher: c.launcher}.libraryNames()[0])
		assert.Contains(t, found, library)
		assert.NotContains(t, found, wrapper)
	}

	defer func(path string) { linkerCache = path }(linkerCache)
	linkerCache = filepath.Join(t.TempDir(), "cache")
	require.NoError(t, os.WriteFile(linkerCache, []byte("/lib/libmpi_gtl_cuda.so.0\x00/lib/libmpi_gnu_91.so.12\x00"), 0o600))
	assert.Equal(t, []string{"libmpi_gnu_91.so.12"}, cached(mpichNames))
}

func TestJoinWithoutALauncher(t *testing.T) {
	job, err := Join(t.Context(), Config{})
	require.NoError(t, err)
	assert.Nil(t, job)

	_, err = Join(t.Context(), Config{Adopt: new(uintptr)})
	require.ErrorContains(t, err, "only while the program has MPI initialised")

	t.Setenv("TUTTI_TRANSPORT", "pigeon")
	_, err = Join(t.Context(), Config{})
	require.ErrorContains(t, err, "the valid values are auto and mpi")
}
