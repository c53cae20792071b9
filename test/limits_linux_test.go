package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// limited is tutti run after the shell's ulimit with these arguments.
func limited(t *testing.T, limit string) launcher {
	return launcher{command: func(n int) []string {
		return append([]string{"sh", "-c", "ulimit " + limit + ` && exec "$@"`, "sh"}, tuttiRun.prefix(t, n)...)
	}}
}

func TestLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	play(t, limited(t, "-n 128"), 32, "sum").succeeds()

	j := start(t, limited(t, "-n 64"), 32, "echo", "started")
	assert.NotContains(t, j.fails(), "started")
	enough := j.await(`ulimit (-n \d+)`, 1)[0][1]
	play(t, limited(t, enough), 32, "sum").succeeds()
}

func TestLimitOnFileSize(t *testing.T) {
	t.Parallel()
	play(t, limited(t, "-f 10000000"), 3, "alloc").succeeds()
	assert.Contains(t, play(t, limited(t, "-f 8"), 3, "sum").fails(), "raise ulimit -f")
}
