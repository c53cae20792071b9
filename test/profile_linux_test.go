package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest/delayed"
	"github.com/tutti/tutti/internal/ranktest/suite"
	"github.com/tutti/tutti/internal/trace/tracetest"
)

func TestProcessesBlameTheRankThatIsLate(t *testing.T) {
	t.Parallel()
	each(t, suite.Pick([]launcher{tuttiRun, openMPI.onlyMPI()}, []launcher{tuttiRun}), func(t *testing.T, l launcher) {
		for _, program := range suite.Pick([]string{"allreduce", "chain", "handler"}, []string{"chain"}) {
			out := play(t, l.with("TUTTI_PROFILE=1"), 8, "delayed", program, "10").succeeds()
			// How large its share is depends on what else the machine does.
			require.Regexp(t, `itself waited\nrank 3 `, out)
			t.Log(program, delayed.Blame(out, 3))
		}
	})
}

func TestRanksMustAgreeOnProfiling(t *testing.T) {
	t.Parallel()
	require.Contains(t, play(t, tuttiRun, 2, "-env", "1:TUTTI_PROFILE=1", "sum").fails(), "TUTTI_PROFILE is set on only one of ranks 0, 1")
}

func TestProcessesWriteOneTrace(t *testing.T) {
	t.Parallel()
	each(t, suite.Pick([]launcher{tuttiRun, mpich.onlyMPI()}, []launcher{tuttiRun}), func(t *testing.T, l launcher) {
		folder := t.TempDir()
		path, elsewhere := filepath.Join(folder, "trace.json"), filepath.Join(folder, "missing", "trace.json")
		const steps = 4000 // whose events travel in several pieces
		play(t, l.with("TUTTI_TRACE="+path), 3, "-env", "2:TUTTI_TRACE="+elsewhere, "delayed", "chain", "4000").succeeds()
		require.Equal(t, map[string]int{
			"0 Send bytes=8 detail=world peer=1 tag=0 -> 1 Recv bytes=8 detail=world peer=0 tag=0": steps,
			"1 Send bytes=8 detail=world peer=2 tag=0 -> 2 Recv bytes=8 detail=world peer=1 tag=0": steps,
		}, tracetest.Read(t, path).Arrows)
		files, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Len(t, files, 1)
		require.Contains(t, play(t, l.with("TUTTI_TRACE="+elsewhere), 2, "sum").fails(), "TUTTI_TRACE: open "+elsewhere)
	})
}

func TestAJobThatIsKilledLeavesItsTrace(t *testing.T) {
	t.Parallel()
	alone := launcher{name: "goroutines", command: func(int) []string { return nil }}
	every(t, []launcher{alone, tuttiRun}, func(t *testing.T, l launcher) {
		path := filepath.Join(t.TempDir(), "trace.json")
		files := []string{path + ".rank0", path + ".rank1"}
		if l.name == alone.name {
			files = []string{path}
		}
		j := play(t, l.with("TUTTI_TRACE="+path), 2, "signal")
		j.await("waiting", 2)
		require.Eventually(t, func() bool { return openWaits(files) == 2 }, hangLimit, 10*time.Millisecond)
		require.NoError(t, j.cmd.Process.Signal(syscall.SIGTERM))
		require.NotZero(t, j.wait())
		trace := tracetest.Read(t, files...)
		require.Equal(t, map[string]int{
			"0 StartSend bytes=8 detail=world peer=1 tag=7 -> 1 StartRecv bytes=8 detail=world peer=0 tag=7": 1,
			"1 StartSend bytes=8 detail=world peer=0 tag=7 -> 0 StartRecv bytes=8 detail=world peer=1 tag=7": 1,
		}, trace.Arrows)
		require.Subset(t, trace.Spans, map[string]int{"0 Recv detail=world": 1, "1 Recv detail=world": 1})
	})
}

// openWaits counts the ranks whose traces show them waiting in a Recv.
func openWaits(files []string) (count int) {
	for _, path := range files {
		var file struct{ TraceEvents []tracetest.Event }
		text, _ := os.ReadFile(path)
		_ = json.Unmarshal(text, &file) // it may be being written
		open := map[int]int{}
		for _, e := range file.TraceEvents {
			if e.Ph == "B" && (e.Name == "Recv" || e.Name == "wait") {
				if open[e.Pid]++; open[e.Pid] == 2 {
					count++
				}
			}
		}
	}
	return count
}
