package tuning

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
)

const sample = "testdata/v1.json"

func load(t *testing.T) *Table {
	table, err := Load(sample)
	require.NoError(t, err)
	return table
}

func TestLookupCoversExactlyTheRanges(t *testing.T) {
	table := load(t)
	for bytes, want := range map[int]string{0: "recursive-doubling", 3072: "recursive-doubling", 3073: "rabenseifner", 1 << 20: "rabenseifner"} {
		assert.Equal(t, want, table.Lookup(schedule.Allreduce, 4, 1, bytes).Name())
	}
	assert.Nil(t, table.Lookup(schedule.Allreduce, 4, 1, 1<<20+1))
	assert.Nil(t, table.Lookup(schedule.Allreduce, 5, 1, 8))
	assert.Nil(t, table.Lookup(schedule.Allreduce, 4, 2, 8))
	assert.Nil(t, table.Lookup(schedule.Reduce, 4, 1, 8))
	assert.Nil(t, (*Table)(nil).Lookup(schedule.Allreduce, 4, 1, 8))
	assert.Zero(t, testing.AllocsPerRun(10, func() { table.Lookup(schedule.Allreduce, 4, 1, 8) }))
}

func TestAnEntryMayHaveParameters(t *testing.T) {
	entries := load(t).Entries()
	entries[0].Algorithm = "Radix(k=8)"
	table, err := New(entries)
	require.NoError(t, err)
	assert.Equal(t, schedule.Radix(8), table.Lookup(schedule.Allreduce, 4, 1, 8))
}

func TestSaveWritesTheSample(t *testing.T) {
	path := filepath.Join(t.TempDir(), "table.json")
	require.NoError(t, load(t).Save(path))
	got, _ := os.ReadFile(path)
	want, _ := os.ReadFile(sample)
	assert.Equal(t, string(want), string(got))
}

func TestDigestFollowsTheChoicesAlone(t *testing.T) {
	digest := func(edit func(e []Entry)) string {
		entries := load(t).Entries()
		edit(entries)
		table, err := New(entries)
		require.NoError(t, err)
		return table.Digest()
	}
	want := load(t).Digest()
	assert.Equal(t, want, digest(slices.Reverse))
	assert.Equal(t, want, digest(func(e []Entry) { e[1].Algorithm = "Rabenseifner" }))
	assert.NotEqual(t, want, digest(func(e []Entry) { e[1].Algorithm = "direct" }))
	assert.NotEqual(t, want, digest(func(e []Entry) { e[1].MaxBytes++ }))
}

func TestBadEntriesAreRefused(t *testing.T) {
	for want, edit := range map[string]func(e *Entry){
		"ring would change how allreduce rounds": func(e *Entry) { e.Algorithm = "ring" },
		"radix(k=3) would change":                func(e *Entry) { e.Algorithm = "radix(k=3)" },
		"with 4 ranks on 2 hosts":                func(e *Entry) { e.Hosts = 2 },
		"its choice is fixed":                    func(e *Entry) { e.Collective = "scan" },
		"no one payload size":                    func(e *Entry) { e.Collective = schedule.AlltoallV.String() },
		"two entries cover":                      func(e *Entry) { e.MaxBytes++ },
		"is not a range":                         func(e *Entry) { e.MinBytes = -1 },
		"cannot run on 0 hosts":                  func(e *Entry) { e.Hosts = 0 },
		`"rign"`:                                 func(e *Entry) { e.Algorithm = "rign" },
		`"reduse"`:                               func(e *Entry) { e.Collective = "reduse" },
	} {
		entries := load(t).Entries()
		edit(&entries[0])
		_, err := New(entries)
		assert.ErrorContains(t, err, want)
	}
}

func TestLoadNamesTheFileAndTheCause(t *testing.T) {
	data, _ := os.ReadFile(sample)
	text, path := string(data), filepath.Join(t.TempDir(), "table.json")
	loadText := func(text string) (*Table, error) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return Load(path)
	}
	for length := range len(text) - 1 {
		_, err := loadText(text[:length])
		require.ErrorContains(t, err, path+": truncated")
	}
	for want, bad := range map[string]string{
		"version 2 is from a later tutti": strings.Replace(text, `"version": 1,`, `"version": 2, "new": [],`, 1),
		"the version is missing":          strings.Replace(text, `"version": 1,`, "", 1),
		"not a tutti-tuning file":         strings.Replace(text, "tutti-tuning", "tutti-bench", 1),
		`json: unknown field "max_byte"`:  strings.Replace(text, "max_bytes", "max_byte", 1),
		"line 3 is not UTF-8 JSON":        strings.Replace(text, `"version"`, "version", 1),
	} {
		_, err := loadText(bad)
		assert.ErrorContains(t, err, path+": "+want)
	}
	fromWindows, err := loadText("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(t, err)
	assert.Equal(t, load(t).Digest(), fromWindows.Digest())
}

func FuzzDecode(f *testing.F) {
	data, _ := os.ReadFile(sample)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := decode(data)
		if err != nil {
			return
		}
		for _, e := range table.Entries() {
			l, c, err := resolve(e)
			require.NoError(t, err)
			require.Equal(t, c.algorithm.Name(), table.Lookup(l.collective, e.Ranks, e.Hosts, e.MaxBytes).Name())
		}
	})
}
