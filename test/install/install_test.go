//go:build release

// These tests install tutti as a user does, outside the checkout. They compile
// everything afresh, so they run only with -tags release.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module   = "github.com/tutti/tutti"
	checkout = "../.."
)

func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = dir, &complaints
	out, err := cmd.Output()
	require.NoError(t, err, "%v\n%s%s", words, out, &complaints)
	return string(out)
}

// publish serves the checkout's last commit as the module, from a local git URL,
// and its dependencies from the module cache, so that nothing uses the network.
func publish(t *testing.T) {
	origin := filepath.Join(t.TempDir(), "tutti.git")
	run(t, "", "git", "init", "--quiet", "--bare", "--initial-branch=main", origin)
	run(t, origin, "git", "config", "receive.shallowUpdate", "true")
	run(t, checkout, "git", "push", "--quiet", "--no-verify", origin, "HEAD:refs/heads/main")
	cache := strings.TrimSpace(run(t, checkout, "go", "env", "GOMODCACHE"))
	for name, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		"GIT_ALLOW_PROTOCOL": "file", "GONOPROXY": module, "GOSUMDB": "off", "GOPROXY": "file://" + cache + "/cache/download",
		"GOMODCACHE": t.TempDir(), "GOFLAGS": "-modcacherw -trimpath", "GOWORK": "off", "CGO_ENABLED": "0",
	} {
		t.Setenv(name, value)
	}
}

// works has the command launch its own benchmark, which checks its results.
func works(t *testing.T, tutti string) {
	out := run(t, t.TempDir(), tutti, "run", "-n", "3", tutti, "bench", "allreduce", "--sizes", "8,1M", "-n", "2")
	assert.Contains(t, out, "# ranks: 3 processes")
	assert.Contains(t, out, "# Out of bounds values : 0 OK")
}

func TestFromGit(t *testing.T) {
	assert.NotContains(t, run(t, checkout, "go", "mod", "edit", "-json"), `"Old"`, "go install refuses a module with a replace directive")
	publish(t)

	t.Run("go get", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
		run(t, dir, "go", "mod", "init", "example.com/first")
		run(t, dir, "go", "get", ".")
		assert.Equal(t, strings.Repeat("[12 4]\n", 4), run(t, dir, "go", "run", "."))
		assert.NotRegexp(t, "gonum.org/v1/plot|cobra|progressbar", run(t, dir, "go", "list", "-deps", "."))
	})
	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		t.Setenv("GOBIN", bin)
		run(t, bin, "go", "install", module+"/cmd/tutti@latest")
		works(t, filepath.Join(bin, "tutti"))
	})
}

func TestReleaseArchive(t *testing.T) {
	dir := t.TempDir()
	archive := strings.TrimSpace(run(t, checkout, "scripts/release.sh", dir, runtime.GOOS+"/"+runtime.GOARCH))
	run(t, dir, "sha256sum", "--check", "SHA256SUMS")
	run(t, dir, "tar", "-xzf", archive)
	unpacked := strings.TrimSuffix(archive, ".tar.gz")
	assert.FileExists(t, filepath.Join(unpacked, "docs", "bench.md"))
	works(t, filepath.Join(unpacked, "tutti"))
	if runtime.GOOS == "linux" {
		maps := run(t, dir, filepath.Join(unpacked, "tutti"), "preload", "--", "cat", "/proc/self/maps")
		assert.Contains(t, maps, filepath.Join(unpacked, "libtutti.so"))
	}
}
