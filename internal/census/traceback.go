package census

import (
	"regexp"
	"runtime"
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

// atLibraryLock matches a goroutine that waits for one of the library's own mutexes.
var atLibraryLock = regexp.MustCompile(`^.*\[sync\.Mutex\.Lock.*\n(?:(?:internal/|sync\.|runtime\.|\t).*\n)*` + regexp.QuoteMeta(module+"internal/"))

// anyWoken reports whether a goroutine outside the library's waits is ready to run, or has
// run since the profile as far as a lock that the census's taker may hold.
func (all tracebacks) anyWoken() bool {
	for _, t := range all[1:] { // the first is the caller
		if (strings.Contains(header(t), "[runn") || atLibraryLock.MatchString(t)) && !strings.Contains(t, waitLoop) {
			return true
		}
	}
	return false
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
