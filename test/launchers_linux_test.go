package test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	// The go command reruns cached tests when what they import changes.
	_ "github.com/tutti/tutti/internal/launch/spawn"
	"github.com/tutti/tutti/internal/ranktest/suite"
	_ "github.com/tutti/tutti/objgroup"
)

// The programs under test.
var tutti, ranks string

func TestMain(m *testing.M) {
	// The quick set's jobs mostly wait. The others need the cores, or they near hangLimit.
	if flag.Parse(); !suite.Long() && !racing() {
		if err := flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), 4))); err != nil {
			log.Fatal(err)
		}
		flag.Parse() // a -parallel on the command line wins
	}
	folder, err := os.MkdirTemp("", "tutti-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	// Another user runs them in one test.
	if err := os.Chmod(folder, 0o755); err != nil {
		log.Panic(err)
	}
	tutti, ranks = filepath.Join(folder, "tutti"), filepath.Join(folder, "ranks")
	build := exec.Command("go", "build", "-race="+strconv.FormatBool(racing()), "-o", folder, "../cmd/tutti", "./ranks")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if racing() {
		build.Env = append(build.Env, "CGO_ENABLED=1")
		os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	}
	if out, err := build.CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	os.Setenv("TUTTI_TEST_NAME", "tutti"+strconv.Itoa(os.Getpid()))
	m.Run()
}

func racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// need skips the test, or in CI fails it, unless the command succeeds.
func need(t *testing.T, what string, command ...string) {
	t.Helper()
	if exec.Command(command[0], command[1:]...).Run() == nil {
		return
	}
	require.NotEqual(t, "true", os.Getenv("CI"), "this test needs %s", what)
	t.Skipf("needs %s", what)
}

func needRoot(t *testing.T) {
	t.Helper()
	need(t, "root and iproute2, to make namespaces", "unshare", "--net", "--mount", "ip", "link")
}

func script(name string) string {
	path, _ := filepath.Abs(filepath.Join("..", "scripts", name))
	return path
}

// launcher is a way to start ranks.
type launcher struct {
	name    string
	library string // as scripts/mpirun.sh names it, or ""
	env     []string
	// command returns what precedes the program. It is nil for a library's mpirun.
	command func(ranks int) []string
}

var (
	tuttiRun = launcher{name: "tutti", command: func(n int) []string { return []string{tutti, "run", "-n", strconv.Itoa(n)} }}
	openMPI  = mpirun("openmpi4")
	mpich    = mpirun("mpich4")

	debian = []launcher{openMPI, mpich}
	common = []launcher{tuttiRun, openMPI, mpich}
	// newer holds the libraries from conda-forge.
	newer = []launcher{mpirun("openmpi5"), mpirun("mpich5"), mpirun("intel"), mpirun("abi")}
)

func mpirun(library string) launcher { return launcher{name: library, library: library} }

// with returns the launcher with more variables set.
func (l launcher) with(env ...string) launcher {
	l.env = slices.Concat(l.env, env)
	return l
}

func (l launcher) onlyMPI() launcher {
	l.name += "-only"
	return l.with("TUTTI_TRANSPORT=mpi")
}

func (l launcher) installed() bool {
	return l.library == "" || exec.Command(script("mpirun.sh"), l.library, "--installed").Run() == nil
}

func (l launcher) prefix(t *testing.T, ranks int) []string {
	if l.library != "" {
		need(t, l.library+", which scripts/install-mpi.sh installs", script("mpirun.sh"), l.library, "--installed")
	}
	if l.command != nil {
		return l.command(ranks)
	}
	return []string{script("mpirun.sh"), l.library, "-n", strconv.Itoa(ranks)}
}

// each runs a subtest for each launcher, or in the quick set for one that is installed.
// The test's name decides which, so that all have their turn.
func each(t *testing.T, launchers []launcher, test func(*testing.T, launcher)) {
	if !suite.Long() {
		turn := int(crc32.ChecksumIEEE([]byte(t.Name())) % uint32(len(launchers)))
		launchers = slices.Concat(launchers[turn:], launchers[:turn])
		launchers = launchers[max(slices.IndexFunc(launchers, launcher.installed), 0):][:1]
	}
	every(t, launchers, test)
}

// every runs a subtest for each launcher, even in the quick set.
func every(t *testing.T, launchers []launcher, test func(*testing.T, launcher)) {
	for _, l := range launchers {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

// bringUp runs a script's up now and its down when the test ends.
func bringUp(t *testing.T, name string) {
	needRoot(t)
	step := func(verb string) {
		out, err := exec.Command(script(name), verb).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	t.Cleanup(func() { step("down") })
	step("up")
}

// onHosts starts ranks on the hosts of scripts/hosts.sh, such as "1,2,3".
func onHosts(layout string, flags ...string) launcher {
	return launcher{name: layout, library: "openmpi4", command: func(int) []string {
		return append([]string{script("hosts.sh"), "mpirun", layout}, flags...)
	}}
}

// srun starts ranks under the Slurm of scripts/slurm.sh.
func srun(plugin, library string) launcher {
	return launcher{name: plugin, library: library, command: func(n int) []string {
		return []string{script("slurm.sh"), "srun", "--mpi=" + plugin, fmt.Sprint("--ntasks=", n)}
	}}
}
