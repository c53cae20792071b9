package machine

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var manyCores = regexp.MustCompile(`\{(.*)\}`)

// sysfs reads lines of "path:content". A path with a list of cores in braces stands for one
// for each, and the content "=" for that list. The files that match without are left out.
func sysfs(t *testing.T, name, without string) fstest.MapFS {
	text, err := os.ReadFile(filepath.Join("testdata", name+".txt"))
	require.NoError(t, err)
	files, omitted := fstest.MapFS{}, regexp.MustCompile(without)
	for line := range strings.Lines(string(text)) {
		path, content, _ := strings.Cut(line, ":")
		switch list := manyCores.FindStringSubmatch(path); {
		case line[0] == '#' || without != "" && omitted.MatchString(path):
		case list == nil:
			files[path] = &fstest.MapFile{Data: []byte(content)}
		default:
			cores := parseCores(list[1])
			for core := range coreLimit {
				if cores.has(core) {
					files[strings.Replace(path, list[0], strconv.Itoa(core), 1)] = &fstest.MapFile{Data: []byte(strings.Replace(content, "=", list[1], 1))}
				}
			}
		}
	}
	return files
}

// A binding gives the list of cores on which a rank may run.
type binding func(rank int) string

func from(first int) binding { return func(rank int) string { return strconv.Itoa(first + rank) } }

func inTurn(lists ...string) binding { return func(rank int) string { return lists[rank%len(lists)] } }

func TestARanksShareOfItsCacheAndItsPlace(t *testing.T) {
	const mib = 1 << 20
	acrossSockets := func(rank int) string { return strconv.Itoa(rank/2 + rank%2*64) }
	for name, c := range map[string]struct {
		layout, without string
		ranks           int
		bound           binding
		// These are the last rank's.
		coreCache, share int
		place            Place
	}{
		"recorded":               {"recorded-vm", "", 2, from(0), mib, 16 * mib, Place{1, 1, 1}},
		"recorded, crowded":      {"recorded-vm", "", 8, inTurn("0-1"), mib, 16 * mib, Place{1, 1, 1}},
		"a core each":            {"epyc", "", 128, from(0), mib / 2, 4 * mib, Place{2, 8, 16}},
		"alone on a cache":       {"epyc", "", 9, from(0), mib / 2, 32 * mib, Place{1, 1, 2}},
		"cores across sockets":   {"epyc", "", 8, acrossSockets, mib / 2, 8 * mib, Place{2, 5, 9}},
		"whole sockets in turn":  {"epyc", "", 128, inTurn("0-63", "64-127"), mib / 2, 4 * mib, Place{Socket: 2}},
		"whole nodes":            {"epyc", "", 6, inTurn("16-31"), mib / 2, 32 * mib / 3, Place{1, 2, 0}},
		"unbound":                {"epyc", "", 48, inTurn("0-127"), mib / 2, 32 * mib / 3, Place{}},
		"unbound and few":        {"epyc", "", 2, inTurn("0-127"), mib / 2, 32 * mib, Place{}},
		"a cpuset":               {"epyc", "", 16, inTurn("4-19"), mib / 2, 4 * mib, Place{Socket: 1}},
		"a container":            {"container", "", 16, from(4), mib / 2, 8 * mib, Place{1, 0, 3}},
		"a thread each":          {"xeon", "", 64, from(0), 1280 << 10, 24 * mib / 32, Place{2, 2, 2}},
		"both threads of a core": {"xeon", "", 4, inTurn("0,32", "1,33", "2,34", "3,35"), 1280 << 10, 12 * mib, Place{2, 2, 2}},
		"Grace":                  {"grace", "", 144, from(0), mib, 114 * mib / 72, Place{2, 2, 2}},
		"no sizes":               {"grace", "size", 144, from(0), mib, 32 * mib / 72, Place{2, 2, 2}},
		"no lists of who shares": {"xeon", "shared_cpu_list", 4, from(0), 1280 << 10, 6 * mib, Place{2, 2, 0}},
		"no caches":              {"xeon", "cache", 4, from(0), mib, 8 * mib, Place{2, 2, 0}},
		"no files":               {"xeon", ".", 4, from(0), mib, 8 * mib, Place{}},
	} {
		l, surveys := readLayout(sysfs(t, c.layout, c.without)), make([]Survey, c.ranks)
		for rank := range surveys {
			surveys[rank] = l.survey(parseCores(c.bound(rank)), 1<<30)
		}
		last := c.ranks - 1
		m := l.ofProcesses(last, surveys, make([]int, c.ranks))
		assert.Equal(t, []any{c.coreCache, c.share, c.place}, []any{m.CoreCache, m.SharedCache, m.Places[last]}, name)
		assert.Equal(t, m.Places, l.ofProcesses(0, surveys, make([]int, c.ranks)).Places, name)
	}
}

func TestGoroutinesSpreadOverTheCaches(t *testing.T) {
	l := readLayout(sysfs(t, "epyc", ""))
	m := l.ofGoroutines(l.survey(parseCores("0-127"), 1<<30), 1000, 64)
	require.Equal(t, 8<<20, m.SharedCache)
	require.Nil(t, m.Places)
}

func FuzzParseCores(f *testing.F) {
	for _, list := range []string{"", "0-7,128", "3-1", "1000-65535", "-1", "0-", "2,x"} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		cores := parseCores(list)
		var each []string
		for core := range coreLimit {
			if cores.has(core) {
				each = append(each, strconv.Itoa(core))
			}
		}
		require.Equal(t, cores, parseCores(strings.Join(each, ",")))
	})
}
