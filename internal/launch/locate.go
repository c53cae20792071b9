package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tutti/tutti/internal/mpi"
)

// File names of each family's library, the preferred first. A * stands for the
// compiler and its version, which Cray puts in the name.
var (
	openMPINames = []string{"libmpi.so.40", "libmpi_ibm.so.3"}
	mpichNames   = []string{
		"libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12", "libmpi_gnu*.so.12", "libmpi_intel*.so.12",
		"libmpi_nvidia*.so.12", "libmpi_amd*.so.12", "libmpi_aocc*.so.12", "libmpich_*.so.12",
	}
	abiNames = []string{"libmpi_abi.so.1", "libmpi_abi.so.0"}
)

// launcherPrograms maps the programs that a rank may descend from to their kind.
var launcherPrograms = map[string]Launcher{
	"orterun": OpenMPI, "orted": OpenMPI, "prterun": OpenMPI, "prte": OpenMPI, "prted": OpenMPI,
	"hydra_pmi_proxy": Hydra, "mpiexec.hydra": Hydra, "slurmstepd": Slurm,
}

// libraryNames returns groups of file names. A name in an earlier group is
// preferred wherever it lies, since its library is likelier to suit the launcher.
func (o Origin) libraryNames() [][]string {
	switch {
	case o.Launcher == OpenMPI:
		return [][]string{openMPINames, abiNames}
	case o.Launcher == Hydra, o.Launcher == MVAPICH:
		return [][]string{mpichNames, abiNames}
	case o.pmix && o.Launcher != Cray:
		return [][]string{openMPINames, mpichNames, abiNames}
	}
	return [][]string{mpichNames, openMPINames, abiNames}
}

// loadLibrary returns the MPI library that suits the launcher.
func (o Origin) loadLibrary() (*mpi.Library, error) {
	if lib := mpi.Active(); lib != nil {
		return lib, nil
	}
	if lib := mpi.Linked(); lib != nil {
		return lib, nil
	}
	if path := os.Getenv("TUTTI_MPI_LIB"); path != "" {
		lib, err := mpi.Load(path)
		if err != nil {
			return nil, fmt.Errorf("TUTTI_MPI_LIB=%s: %w; give the path of an MPI library, such as libmpi.so.40 or libmpi.so.12", path, err)
		}
		return lib, nil
	}
	var failures []error
	names, folders := o.libraryNames(), searchFolders(mpiProgram(o.Launcher))
	for _, group := range names {
		// Bare names come last, for the dynamic linker's own search.
		for _, path := range slices.Concat(existing(folders, group), cached(group), group) {
			if !filepath.IsAbs(path) && strings.Contains(path, "*") {
				continue
			}
			lib, err := mpi.Load(path)
			if err == nil {
				return lib, nil
			}
			if filepath.IsAbs(path) {
				failures = append(failures, err)
			}
		}
	}
	return nil, errors.Join(append([]error{fmt.Errorf(
		"found no MPI library for %s: none of %s loads; install the one that belongs to the launcher, or set TUTTI_MPI_LIB",
		o.Launcher, strings.Join(slices.Concat(names...), ", "))}, failures...)...)
}

// searchFolders lists where to look: beside the launcher's program, if known,
// and then where a module or a conda environment points.
func searchFolders(program string) []string {
	var folders []string
	if program != "" {
		folders = libraryFolders(prefixOf(program))
	}
	folders = append(folders, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))...)
	folders = append(folders, filepath.SplitList(os.Getenv("CRAY_LD_LIBRARY_PATH"))...)
	for _, name := range []string{"CRAY_MPICH_DIR", "MPICH_DIR", "I_MPI_ROOT", "OPAL_PREFIX", "MPI_HOME", "MPI_ROOT", "CONDA_PREFIX"} {
		folders = append(folders, libraryFolders(os.Getenv(name))...)
	}
	for _, install := range Installs() {
		folders = append(folders, libraryFolders(prefixOf(install.Program))...)
	}
	return folders
}

func prefixOf(program string) string { return filepath.Dir(filepath.Dir(program)) }

func libraryFolders(prefix string) []string {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	var folders []string
	for _, folder := range []string{"lib/release", "lib/" + machine + "-linux-gnu", "lib64", "lib"} {
		folders = append(folders, filepath.Join(prefix, folder))
	}
	return folders
}

// existing returns the files with these names in these folders, once each.
// Relative folders are skipped: they would load code from the working directory.
func existing(folders, names []string) (paths []string) {
	for _, folder := range folders {
		if !filepath.IsAbs(folder) {
			continue
		}
		for _, name := range names {
			matches, _ := fs.Glob(os.DirFS(folder), name) // the names are valid patterns
			for _, match := range matches {
				if path := filepath.Join(folder, match); !slices.Contains(paths, path) {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}

// linkerCache lists the libraries that the dynamic linker finds by name, among
// other strings that end with a zero byte.
var linkerCache = "/etc/ld.so.cache"

// cached returns the names in the linker's cache that match those with a *, for
// which the linker cannot search.
func cached(names []string) (found []string) {
	cache, _ := os.ReadFile(linkerCache)
	for entry := range strings.SplitSeq(string(cache), "\x00") {
		if !strings.Contains(entry, "libmpi") {
			continue
		}
		file := filepath.Base(entry)
		for _, name := range names {
			if match, _ := filepath.Match(name, file); match && name != file && !slices.Contains(found, file) {
				found = append(found, file)
			}
		}
	}
	return found
}

// Install is an MPI launcher on PATH.
type Install struct {
	// Command is the file on PATH, and Program the file that it links to.
	Command, Program string
	// Library is what its jobs would load, or "" if none lies in its prefix.
	Library string
}

// Installs returns the MPI launchers on PATH, one for each installation.
func Installs() (installs []Install) {
	names := []string{"mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich", "mpiexec.hydra"}
	for _, command := range existing(filepath.SplitList(os.Getenv("PATH")), names) {
		program, err := filepath.EvalSymlinks(command)
		if err != nil {
			continue
		}
		install := Install{Command: command, Program: program}
		libraries := Origin{Launcher: launcherPrograms[filepath.Base(program)]}.libraryNames()
		if paths := existing(libraryFolders(prefixOf(program)), slices.Concat(libraries...)); len(paths) > 0 {
			install.Library = paths[0]
		}
		if !slices.ContainsFunc(installs, func(i Install) bool {
			return i.Program == program || i.Library == install.Library && i.Library != ""
		}) {
			installs = append(installs, install)
		}
	}
	return installs
}
