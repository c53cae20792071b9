// Package procs reads what a rank can learn from its machine's files, without a word to other
// ranks. Its functions are given the root of the file system.
package procs

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rankVariables are those by which launchers number their processes, the most specific first.
var rankVariables = []string{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"}

var (
	mpiLibrary = regexp.MustCompile(`/libmpi(ch|_abi|_cray|_gnu\w*)?\.so`)
	gpuLibrary = regexp.MustCompile(`/lib(cuda|hsa-runtime64|ze_intel_gpu)\.so`)
)

// read returns nothing for a process that has gone, or is another user's.
func read(root fs.FS, pid, file string) string {
	text, _ := fs.ReadFile(root, path.Join("proc", pid, file))
	return string(text)
}

func getenv(root fs.FS, pid, name string) string {
	for entry := range strings.SplitSeq(read(root, pid, "environ"), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func parent(root fs.FS, pid string) string {
	stat := read(root, pid, "stat")
	if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
		return fields[1]
	}
	return ""
}

// fileAt returns the name of the file that this process has mapped at an address, or "".
func fileAt(root fs.FS, address uintptr) string {
	for line := range strings.Lines(read(root, "self", "maps")) {
		var from, to uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err == nil && from <= address && address < to {
			return path.Base(strings.TrimSuffix(strings.TrimSpace(line), " (deleted)"))
		}
	}
	return ""
}

// SiblingLacks reports whether a rank that the same launcher has started on this machine has
// loaded MPI, but no file of the same name as the one that this process has at an address.
func SiblingLacks(root fs.FS, address uintptr) bool {
	library, job := fileAt(root, address), getenv(root, "self", "PMIX_NAMESPACE")
	i := slices.IndexFunc(rankVariables, func(name string) bool { return getenv(root, "self", name) != "" })
	if i < 0 {
		return false
	}
	variable, launcher := rankVariables[i], parent(root, "self")
	for own := getenv(root, "self", variable); getenv(root, launcher, variable) == own; { // a script around the rank
		launcher = parent(root, launcher)
	}
	children := map[string][]string{}
	entries, _ := fs.ReadDir(root, "proc")
	for _, entry := range entries {
		if pid := entry.Name(); pid[0] >= '1' && pid[0] <= '9' {
			p := parent(root, pid)
			children[p] = append(children[p], pid)
		}
	}
	return slices.ContainsFunc(children[launcher], func(rank string) bool {
		if launcher == "" || getenv(root, rank, variable) == "" || getenv(root, rank, "PMIX_NAMESPACE") != job {
			return false
		}
		lacks := false
		for family := []string{rank}; len(family) > 0; family = append(family[1:], children[family[0]]...) {
			if maps := read(root, family[0], "maps"); mpiLibrary.MatchString(maps) {
				if strings.Contains(maps, "/"+library) {
					return false
				}
				lacks = true
			}
		}
		return lacks
	})
}

// MayUseGPU reports whether this process could come by a pointer to a GPU's memory.
func MayUseGPU(root fs.FS) bool {
	return gpuLibrary.MatchString(read(root, "self", "maps")) || hasIntelGPU(root) ||
		slices.ContainsFunc([]string{"dev/nvidiactl", "dev/kfd", "dev/dxg"}, func(device string) bool {
			_, err := fs.Stat(root, device)
			return err == nil
		})
}

// hasIntelGPU looks at the render nodes, which the GPUs of all makers have. One of no known maker may be Intel's.
func hasIntelGPU(root fs.FS) bool {
	const intel = "0x8086"
	nodes, _ := fs.Glob(root, "dev/dri/renderD*")
	return slices.ContainsFunc(nodes, func(node string) bool {
		vendor, err := fs.ReadFile(root, path.Join("sys/class/drm", path.Base(node), "device/vendor"))
		return err != nil || strings.TrimSpace(string(vendor)) == intel
	})
}

// Reach is the same for processes that can open each other's files through /proc.
func Reach(root fs.FS) string {
	namespace, _ := fs.ReadLink(root, "proc/self/ns/pid")
	return strings.TrimSpace(read(root, "sys", "kernel/random/boot_id")) + namespace
}

// Descriptor returns the path by which processes of the same Reach can open a file of this one's.
func Descriptor(root fs.FS, fd uintptr) string {
	pid, _ := fs.ReadLink(root, "proc/self")
	return fmt.Sprintf("/proc/%s/fd/%d", pid, fd)
}

var fileLimit = regexp.MustCompile(`Max file size +(\d+)`)

// LimitsFiles reports whether the process would be killed for making a file of the given size.
func LimitsFiles(root fs.FS, size uint64) bool {
	match := fileLimit.FindStringSubmatch(read(root, "self", "limits"))
	if match == nil {
		return false
	}
	limit, err := strconv.ParseUint(match[1], 10, 64)
	return err != nil || limit < size
}
