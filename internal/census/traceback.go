package census

import (
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// tracebacks have what a profile lacks: whether a goroutine has been woken, and who started it.
// They have no labels.
type tracebacks []string

func takeTracebacks() tracebacks {
	buffer := make([]byte, 4096*runtime.NumGoroutine())
	n := runtime.Stack(buffer, true)
	for ; n == len(buffer); n = runtime.Stack(buffer, true) {
		buffer = make([]byte, 2*n)
	}
	return strings.Split(string(buffer[:n]), "\n\n")
}

func header(traceback string) string {
	line, _, _ := strings.Cut(traceback, "\n")
	return line
}

// atLibraryLock matches a goroutine that waits for one of the library's own mutexes, which the
// census's taker may hold.
var atLibraryLock = regexp.MustCompile(`^.*\[sync\.Mutex\.Lock.*\n(?:(?:internal/|sync\.|runtime\.|\t).*\n)*` + regexp.QuoteMeta(module+"internal/"))

// finding returns the goroutine that can do most. It trusts nothing that the profile has shown:
// since then a goroutine may have been woken, and have gone on to anything.
func (all tracebacks) finding() (most Finding) {
	for _, t := range all[1:] { // the first is the caller
		if strings.Contains(t, waitLoop) && !strings.Contains(t, selfEnding) {
			continue
		}
		s := parseStack(t)
		f := Finding{s.state(false), s.site()}
		if strings.Contains(header(t), "[runn") || atLibraryLock.MatchString(t) {
			f.State = Acting
		}
		most = most.or(f)
	}
	if !all.handlersAwaitChildren() {
		most = most.or(Finding{State: Blocked})
	}
	return most
}

// parkedIn gives the runtime's function, which a traceback hides, by how its header begins.
var parkedIn = [][2]string{
	{"chan receive", "runtime.chanrecv"},
	{"chan send", "runtime.chansend"},
	{"select (no cases)", "runtime.block"},
	{"select", "runtime.selectgo"},
}

var frame = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(.*):(\d+)`)

// parseStack returns the stack that a profile would have.
func parseStack(traceback string) (s stack) {
	_, reason, _ := strings.Cut(header(traceback), " [")
	if i := slices.IndexFunc(parkedIn, func(p [2]string) bool { return strings.HasPrefix(reason, p[0]) }); i >= 0 {
		s = append(s, runtime.Frame{Function: parkedIn[i][1]})
	}
	own, _, _ := strings.Cut(traceback, "\ncreated by ")
	for _, m := range frame.FindAllStringSubmatch(own, -1) {
		line, _ := strconv.Atoi(m[3])
		s = append(s, runtime.Frame{Function: m[1], File: m[2], Line: line})
	}
	if !s.has(exit) {
		s = append(s, runtime.Frame{Function: exit})
	}
	return s
}

var creator = regexp.MustCompile(`\ncreated by (\S+) in (goroutine \d+)\n`)

// handlersAwaitChildren reports whether each handler that receives from a channel has itself
// started a goroutine that waits in the library. The channel is then taken to be that one's.
func (all tracebacks) handlersAwaitChildren() bool {
	started := map[string][]string{} // the functions that did so, by their goroutine
	for _, t := range all {
		if m := creator.FindStringSubmatch(t); m != nil && strings.Contains(t, waitLoop) {
			started[m[2]] = append(started[m[2]], m[1])
		}
	}
	for _, t := range all {
		handler, _, ok := strings.Cut(t, runHandler)
		goroutine, state, _ := strings.Cut(header(t), " [")
		awaits := !ok || !strings.HasPrefix(state, "chan receive")
		for _, function := range started[goroutine] {
			awaits = awaits || strings.Contains(handler, "\n"+function+"(")
		}
		if !awaits {
			return false
		}
	}
	return true
}
