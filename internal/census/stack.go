package census

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
)

const module = "github.com/tutti/tutti/"

// These functions tell what a goroutine is doing. If one were renamed, its goroutines would
// count as Acting, which fails no program.
const (
	waitLoop    = module + "internal/engine/progress.(*Loop).waitLong"
	selfEnding  = module + "internal/engine/progress.(*Loop).Outlast"
	joinRequest = module + "internal/engine/progress.(*Loop).Join"
	holdBuffers = module + "internal/engine/held.linger"
	runHandler  = module + "internal/engine/progress.runHandler"
	runProgram  = module + "internal/fault.Guard"
	runRanks    = module + "runtime.Run"
	runBubble   = "internal/synctest.Run"
	runTest     = "testing.tRunner"
	exit        = "runtime.goexit"
	// startTask is all that shows of a function given to a WaitGroup, until it has begun.
	startTask = "sync.(*WaitGroup).Go.func1"
)

// stack is a goroutine's calls, innermost first.
type stack []runtime.Frame

func stackOf(callers []uintptr) (s stack) {
	for frames, more := runtime.CallersFrames(callers), len(callers) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		s = append(s, f)
	}
	return s
}

func (s stack) has(function string) bool {
	return slices.ContainsFunc(s, func(f runtime.Frame) bool { return f.Function == function })
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func inLibrary(f runtime.Frame) bool {
	name, ok := strings.CutPrefix(f.Function, module)
	return ok && !hasPrefix(name, "examples/", "test/", "bench", "cmd/") && !strings.HasSuffix(f.File, "_test.go")
}

// inGo reports whether a frame is in one of the packages through which goroutines start,
// wait and end.
func inGo(f runtime.Frame) bool {
	return hasPrefix(f.Function, "runtime.", "runtime/pprof.", "sync.", "internal/", "time.", "syscall.", "context.", "os/signal.", "testing.", "testing/") ||
		strings.HasSuffix(f.File, "_testmain.go")
}

// goSource is where the standard library was compiled from. It is "" under -trimpath.
var goSource = func() string {
	pc := reflect.ValueOf(runtime.Gosched).Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	return strings.TrimSuffix(file, "runtime/"+path.Base(file))
}()

// site returns the innermost place in the program's own code, or "".
func (s stack) site() string {
	for _, f := range s {
		if !inLibrary(f) && !inGo(f) && (goSource == "" || !strings.HasPrefix(f.File, goSource)) {
			return fmt.Sprintf("%s/%s:%d", path.Base(path.Dir(f.File)), path.Base(f.File), f.Line)
		}
	}
	return ""
}

// Site returns the place in the program from which the library was called, given the result
// of runtime.Callers there. It is "" for a call of the library's own.
func Site(callers []uintptr) string { return stackOf(callers).site() }

// inSync reports whether the goroutine waits on one of package sync's types. The runtime's own
// semaphores do not count: one that starts a collection waits there for the census itself.
func (s stack) inSync() bool {
	return slices.ContainsFunc(s, func(f runtime.Frame) bool {
		return hasPrefix(f.Function, "sync.runtime_Semacquire", "internal/sync.runtime_Semacquire", "sync.runtime_notifyListWait")
	})
}

// state says what the goroutine can do. ofRank says that it carries a rank's labels.
func (s stack) state(ofRank bool) State {
	// A deep stack is cut short, and so lacks its beginning.
	whole := len(s) > 1 && s[len(s)-1].Function == exit
	innermost := slices.IndexFunc(s, func(f runtime.Frame) bool { return !inGo(f) })
	receiving := s.has("runtime.chanrecv")
	blocked := receiving || s.has("runtime.selectgo")
	switch {
	case whole && innermost < 0 && !s.has(startTask) && (!ofRank || blocked && s.has("os/signal.NotifyContext.func1")):
		return Waiting
	case innermost < 0:
		return Acting
	case s.has(selfEnding):
		return Acting
	case s.has(waitLoop), s.has(joinRequest), s.has(holdBuffers):
		return Waiting
	case !ofRank && whole && !s.has(runProgram) && !s.has(runHandler) && (inLibrary(s[len(s)-2]) || s.has(runRanks) || s.has(runBubble) || blocked && s.has(runTest)):
		return Waiting // the library's own, or one that waits for a Run to end
	case inLibrary(s[innermost]):
		return Acting
	case receiving && s.has(runHandler):
		return InHandler
	case blocked:
		return Blocked
	case s.inSync(), s.has("runtime.chansend"), s.has("runtime.block"):
		return Dependent
	default:
		return Acting
	}
}
