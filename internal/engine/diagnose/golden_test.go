package diagnose

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/wire"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

func summing(count int) wire.Signature {
	return wire.Signature{Shape: &wire.Shape{Call: "Allreduce", Element: wire.Element{Name: "int"}, Op: "Sum"}, Count: count}
}

func sumNeeding(rank int) Wait {
	return Wait{Call: "Allreduce", Needs: []int{rank}, Collective: &Collective{Number: 1, Signature: summing(4)}}
}

var scenarios = []struct {
	name, about string
	ranks       int
	insists     bool
	set         func(*job)
}{
	{"returned", "0 receives from 2, which has returned. 1 receives from 3, whose handlers could still send.", 4, false, func(j *job) {
		j.wait(0, recvFrom(2))
		j.wait(1, recvFrom(3))
		j.stands[2], j.stands[3] = Answer{Gone: Returned}, Answer{Gone: Returned, Lingers: true}
	}},
	{"disagreement", "0 needs 1, which has made the call with another length.", 2, false, func(j *job) {
		j.wait(0, sumNeeding(1))
		j.stands[1] = Answer{Signature: summing(5)}
	}},
	{"chain", "In one collective 0 needs 1, which needs 2, which needs 3, which is computing.", 4, false, func(j *job) {
		for rank := range 3 {
			j.wait(rank, sumNeeding(rank+1))
		}
	}},
	{"cycle-of-two", "Two ranks send to each other.", 2, true, (*job).ring},
	{"cycle-of-five", "Each of five ranks sends to the next.", 5, true, (*job).ring},
	{"pipeline", "Each rank sends to the next, and the last is computing.", 4, false, func(j *job) {
		j.ring()
		j.waits[3] = nil
	}},
	{"any-member-live", "0 sends to 1, which receives from any member. 2 is computing, and may send.", 3, false, func(j *job) {
		j.wait(0, sendTo(1))
		j.wait(1, recvAny())
	}},
	{"any-member-stuck", "0 sends to 1, which receives from any member. 2 receives from 0.", 3, true, func(j *job) {
		j.wait(0, sendTo(1))
		j.wait(1, recvAny())
		j.wait(2, recvFrom(0))
	}},
	{"doubtful", "Two ranks send to each other in the background, and may be computing meanwhile.", 2, true, func(j *job) {
		j.ring()
		j.waits[0][0].Doubtful, j.waits[1][0].Doubtful = true, true
	}},
	{"full", "0 sends to 1, which has said that it is at its limit.", 2, false, func(j *job) {
		j.wait(0, sendTo(1))
		j.inquiries[0].HearFull(1, 1<<20)
	}},
}

func TestScenariosMatchTheirTranscripts(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			j := newJob(s.ranks, 1)
			for _, q := range j.inquiries {
				q.WarnAfter = time.Second
			}
			s.set(j)
			j.run(2100*time.Millisecond, 100*time.Microsecond)
			require.Equal(t, s.insists, len(j.insists) > 0)
			require.LessOrEqual(t, len(j.insists), int(j.now/doubtfulInterval)+1, "one rank insists, and not often")

			got, path := fmt.Sprintf("# %s\n%squestions: %d\n", s.about, &j.log, j.questions), filepath.Join("testdata", s.name+".txt")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, strings.ReplaceAll(string(want), "\r\n", "\n"), got, "if intended, run go test -update")
		})
	}
}
