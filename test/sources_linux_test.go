package test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestTwoBinariesInOneJob has the last rank built with a struct's fields swapped, one more
// handler, and other private state.
func TestTwoBinariesInOneJob(t *testing.T) {
	t.Parallel()
	const (
		size = 6 // enough for broadcasts to go down a tree
		xy   = "struct { X int32; Y int32 }"
		yx   = "struct { Y int32; X int32 }"
	)
	folder := t.TempDir()
	for _, tag := range []string{"first", "second"} {
		out, err := exec.Command("go", "build", "-race="+strconv.FormatBool(racing()), "-tags", tag, "-o", filepath.Join(folder, tag), "./testdata/sources").CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	mixed := func(t *testing.T, l launcher, what string) *job {
		const choose = `[ "${TUTTI_RANK:-$PMI_RANK}" = "$2" ] && exec "$0/second" "$1"; exec "$0/first" "$1"`
		return start(t, l, size, "sh", "-c", choose, folder, what, strconv.Itoa(size-1))
	}
	each(t, []launcher{tuttiRun, mpich.onlyMPI()}, func(t *testing.T, l launcher) {
		mixed(t, l, "harmless").succeeds()
		for what, says := range map[string][]string{
			"send":       {"handler node.Move", "rank 0 sent main.point = " + xy, "rank 5 expects main.point = " + yx},
			"broadcast":  {"objgroup.Broadcast", xy, yx},
			"nested":     {"map[string][]*" + xy, "map[string][]*" + yx},
			"missing":    {"handler node.Added", "rank 0 has no such handler"},
			"reduction":  {"node.Moved", xy, yx},
			"collective": {xy, yx},
			"transfer":   {xy, yx},
		} {
			out := mixed(t, l, what).fails()
			for _, text := range says {
				assert.Regexp(t, "ErrMismatch: .*"+regexp.QuoteMeta(text), out, what)
			}
		}
	})
}
