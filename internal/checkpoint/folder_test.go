package checkpoint

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// abandon does a Save of one record up to its last step, and returns what that would commit.
func abandon(t *testing.T, dir string) *manifest {
	generation, err := folder(dir).begin()
	require.NoError(t, err)
	p, err := writePart(t.Context(), folder(dir).part(generation, 0), 1, func(buf []byte, _ int) ([]byte, error) { return append(buf, 'z'), nil })
	require.NoError(t, err)
	return newManifest(described, generation, []part{p})
}

func TestAbandonedGenerationsGoBeforeWriting(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, records("a", 0, 1, 1))
	abandoned := abandon(t, dir)
	require.Equal(t, records("a", 0, 1, 1), load(t, dir, 2))
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		return Save(ctx, c, dir, described, 1, func(buf []byte, _ int) ([]byte, error) {
			require.NoDirExists(t, filepath.Join(dir, abandoned.Generation))
			return buf, nil
		})
	})
	require.Equal(t, []string{"G", "G/part-0", manifestName}, files(t, dir))
}

func TestOthersFilesStay(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	save(t, dir, records("a", 0, 1))
	require.NoError(t, os.Mkdir(dir+"/tutti-backup", 0o777))
	notes := filepath.Dir(currentPart(t, dir, 0)) + "/notes"
	others := []string{dir + "/part-0", dir + "/draft", dir + "/tutti-backup/part-0", dir + "/tutti-1111111111111111", notes, elsewhere + "/part-0"}
	for _, path := range others {
		require.NoError(t, os.WriteFile(path, nil, 0o666))
	}
	require.NoError(t, os.Symlink(elsewhere, dir+"/tutti-0000000000000000"))
	save(t, dir, records("b", 0, 1))
	for _, path := range others {
		require.FileExists(t, path)
	}
	require.NoFileExists(t, filepath.Dir(notes)+"/part-0")
}

func TestOvertakenSaveCannotCommit(t *testing.T) {
	dir := t.TempDir()
	slow := abandon(t, dir)
	save(t, dir, records("a", 0, 1))
	require.ErrorContains(t, folder(dir).commit(slow), "only one Save")
	require.Equal(t, records("a", 0, 1), load(t, dir, 1))
}

func TestSweepSparesWhatMayBeCurrent(t *testing.T) {
	for name, change := range map[string]func(f folder, part string) error{
		"a copy has a stale draft": func(_ folder, part string) error { return os.WriteFile(filepath.Dir(part)+"/"+draftName, nil, 0o666) },
		"the manifest is damaged":  func(f folder, _ string) error { return os.Truncate(f.manifest(), 9) },
		"the manifest is missing":  func(f folder, _ string) error { return os.Remove(f.manifest()) },
	} {
		dir := t.TempDir()
		save(t, dir, records("a", 0, 1))
		part := currentPart(t, dir, 0)
		require.NoError(t, change(folder(dir), part))
		folder(dir).sweep()
		require.FileExists(t, part, name)
	}
}
