package mpi

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

// cacheKind says what is known of the registration caches under a library.
type cacheKind int

const (
	unknownCache cacheKind = iota // there may be one that cannot be told
	noCache                       // no device pins pages
	hookedCache                   // libc's mremap tells the one in use
)

// pinningDevices matches the files through which a process can have its pages
// pinned or mapped for another's use.
var pinningDevices = []string{
	"dev/infiniband", "sys/class/infiniband/*", "sys/class/infiniband_verbs/uverbs*", // verbs, EFA and usNIC
	"dev/cxi*", "dev/kgni*", "dev/hfi*", "dev/ipath*", "dev/bxi*", "dev/portals*", "dev/tofu*", "dev/uburma*",
	"dev/open-mx*", "dev/mic", "dev/xpmem", "dev/knem",
}

// hasPinningDevice also answers true if it cannot tell.
func hasPinningDevice(root fs.FS) bool {
	if _, err := fs.ReadDir(root, "dev"); err != nil {
		return true
	}
	for _, pattern := range pinningDevices {
		if found, err := fs.Glob(root, pattern); err != nil || len(found) > 0 {
			return true
		}
	}
	return false
}

// hearsOf reports whether a call to mremap, at the given address, reaches the
// cache that serves the library's messages. That has been shown only for UCX,
// with hooks that overwrite libc's code: its other kind rewrites the tables of
// the dynamic linker, which a call by address goes around.
func (l *Library) hearsOf(mremap uintptr) bool {
	mode := os.Getenv("UCX_MEM_MMAP_HOOK_MODE")
	return (mode == "" || strings.EqualFold(mode, "bistro")) && l.usesUCX() && overwritten(mremap)
}

// usesUCX reports whether an initialised library sends its messages through UCX.
func (l *Library) usesUCX() bool {
	if strings.HasPrefix(l.Version, "Open MPI") {
		return l.messagingLayer() == "ucx"
	}
	onlyUCX := regexp.MustCompile(`(?m)^MPICH Device:\s*ch4:ucx\s*$`)
	l.Lock()
	defer l.Unlock()
	return onlyUCX.MatchString(l.versionText())
}

// messagingLayer returns the name of the PML that Open MPI has selected, or ""
// if it cannot be found.
func (l *Library) messagingLayer() string {
	const frameworkName, componentName, maxName = 40, 84, 32 // in mca_base_component_t
	component, err := l.Symbol("mca_pml_base_selected_component")
	if err != nil || cString(cBytes(component+frameworkName, maxName)) != "pml" {
		return ""
	}
	return cString(cBytes(component+componentName, maxName))
}

// overwritten reports whether a C function starts with other code than its file has.
func overwritten(function uintptr) bool {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var start, end, offset uintptr
		var unused, path string
		_, err := fmt.Sscanf(line, "%x-%x %s %x %s %s %s", &start, &end, &unused, &offset, &unused, &unused, &path)
		if err != nil || function < start || end <= function {
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		original := make([]byte, 16)
		_, err = file.ReadAt(original, int64(function-start+offset))
		file.Close()
		replaced := strings.HasSuffix(line, "(deleted)\n")
		return err == nil && !replaced && !bytes.Equal(original, cBytes(function, len(original)))
	}
	return false
}
