package checkpoint

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/tutti/tutti/internal/stored"
)

const (
	manifestName = "tutti-checkpoint.json"
	// draftName is the manifest of a generation that is not yet current. It is made before any
	// part, and never again, so a generation that has lost it cannot become current.
	draftName = "draft"
	// abandonedName is what the draft is renamed to while its generation is being removed.
	abandonedName = "abandoned"
)

// Only what has these names is ever removed.
var (
	generationName = regexp.MustCompile(`^tutti-[0-9a-f]{16}$`)
	partName       = regexp.MustCompile(`^part-[0-9]+$`)
	markName       = regexp.MustCompile(`^(` + draftName + `|` + abandonedName + `)$`)
)

// folder holds a manifest, and generations: folders of parts, one from each Save. The one that
// the manifest names is current. Only rank 0 changes the folder itself.
type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

func (f folder) manifest() string { return f.path(manifestName) }

func (f folder) part(generation string, rank int) string {
	return f.path(generation, "part-"+strconv.Itoa(rank))
}

// current reads the manifest. The error is fs.ErrNotExist only if no Save has ever completed.
func (f folder) current() (manifest, error) {
	m, err := stored.Read(f.manifest(), decodeManifest)
	if !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	for _, generation := range f.generations() {
		if len(f.list(generation, partName)) > 0 && !f.unfinished(generation) {
			return m, fmt.Errorf("%s: the file is missing, though %s was saved whole", f.manifest(), generation)
		}
	}
	return m, fmt.Errorf("there is no checkpoint: %w", err)
}

// begin makes room for a generation, and starts it.
func (f folder) begin() (generation string, err error) {
	if err := makeFolders(f.path()); err != nil {
		return "", err
	}
	f.sweep()
	var id [8]byte
	rand.Read(id[:])
	generation = fmt.Sprintf("tutti-%x", id)
	if err := os.Mkdir(f.path(generation), 0o777); err != nil {
		return "", err
	}
	return generation, os.WriteFile(f.path(generation, draftName), nil, 0o666)
}

// commit makes a generation current, in one step. Its parts are on disk.
func (f folder) commit(m *manifest) error {
	data, err := m.encode()
	if err != nil {
		return err
	}
	draft := f.path(m.Generation, draftName)
	file, err := os.OpenFile(draft, os.O_WRONLY, 0)
	if err == nil {
		_, err = file.Write(data)
		err = cmp.Or(err, file.Sync(), file.Close(), stored.SyncFolder(f.path(m.Generation)), stored.SyncFolder(f.path()))
	}
	if err == nil {
		err = os.Rename(draft, f.manifest())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: only one Save may use the folder at a time", err)
	} else if err != nil {
		return err
	}
	return stored.SyncFolder(f.path())
}

// sweep removes the generations that are not current. What it cannot remove is left for the next.
//
// The order of its steps keeps it from harming the checkpoint of another job that saves here
// at the same time: that Save either has committed by the time that the manifest is read, or
// has lost its draft, and fails.
func (f folder) sweep() {
	for _, generation := range f.generations() {
		parts := f.list(generation, partName)
		err := os.Rename(f.path(generation, draftName), f.path(generation, abandonedName))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if len(parts) > 0 && !f.obsolete(generation) {
			continue
		}
		left := false
		for _, name := range parts {
			left = os.Remove(f.path(generation, name)) != nil || left
		}
		if !left {
			os.Remove(f.path(generation, abandonedName))
			os.Remove(f.path(generation))
		}
	}
}

// unfinished reports whether a generation has never been current.
func (f folder) unfinished(generation string) bool { return len(f.list(generation, markName)) > 0 }

// obsolete reports whether a generation is surely not current, even after a crash.
func (f folder) obsolete(generation string) bool {
	m, err := stored.Read(f.manifest(), decodeManifest)
	if errors.Is(err, fs.ErrNotExist) {
		return f.unfinished(generation)
	}
	return err == nil && m.Generation != generation && stored.SyncFolder(f.path()) == nil
}

func (f folder) generations() []string { return names(f.path(), fs.ModeDir, generationName) }

func (f folder) list(generation string, pattern *regexp.Regexp) []string {
	return names(f.path(generation), 0, pattern)
}

// names lists what dir holds of one type. It follows no link.
func names(dir string, kind fs.FileMode, pattern *regexp.Regexp) (found []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type() == kind && pattern.MatchString(e.Name()) {
			found = append(found, e.Name())
		}
	}
	return found
}

// makeFolders is os.MkdirAll whose work outlasts a crash.
func makeFolders(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return os.MkdirAll(dir, 0o777)
	}
	if err := makeFolders(parent); err != nil {
		return err
	}
	return cmp.Or(os.MkdirAll(dir, 0o777), stored.SyncFolder(parent))
}
