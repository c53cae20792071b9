package machine

import (
	"cmp"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
)

// A server's caches, in bytes, for where Linux does not say.
const typicalCoreCache, typicalSharedCache = 1 << 20, 32 << 20

// layout is which of a machine's cores share what.
type layout struct {
	sockets, nodes []coreSet
	// caches are of the third level. The last has all cores of which none is known.
	caches     []coreSet
	cacheSizes []int
	coreCache  int // the second level
}

var ownLayout = sync.OnceValue(func() *layout { return readLayout(os.DirFS("/sys/devices/system")) })

// readLayout asks one core of each shared cache. Any file may be missing.
func readLayout(system fs.FS) *layout {
	l := &layout{nodes: readSets(system, "node/node*/cpulist")}
	var cached coreSet
	coreCache, otherCache := math.MaxInt, 0
	folders, _ := fs.Glob(system, "cpu/cpu[0-9]*")                                   // the patterns are sound
	slices.SortStableFunc(folders, func(a, b string) int { return len(a) - len(b) }) // by number
	for _, folder := range folders {
		core, err := strconv.Atoi(strings.TrimPrefix(folder, "cpu/cpu"))
		if err != nil || core >= coreLimit || cached.has(core) {
			continue
		}
		if socket := parseCores(read(system, folder, "topology/core_siblings_list")); socket.has(core) && !slices.Contains(l.sockets, socket) {
			l.sockets = append(l.sockets, socket)
		}
		levels, _ := fs.Glob(system, folder+"/cache/index*")
		for _, cache := range levels {
			switch read(system, cache, "level") {
			case "2":
				coreCache = min(coreCache, readSize(system, cache, typicalCoreCache))
			case "3":
				size, cores := readSize(system, cache, typicalSharedCache), parseCores(read(system, cache, "shared_cpu_list"))
				if !cores.has(core) {
					otherCache = size
					break
				}
				l.caches, l.cacheSizes = append(l.caches, cores), append(l.cacheSizes, size)
				cached.merge(&cores)
			}
		}
	}
	l.caches, l.cacheSizes = append(l.caches, cached.complement()), append(l.cacheSizes, cmp.Or(otherCache, typicalSharedCache))
	if l.coreCache = coreCache; coreCache == math.MaxInt {
		l.coreCache = typicalCoreCache
	}
	return l
}

func read(system fs.FS, name ...string) string {
	text, _ := fs.ReadFile(system, path.Join(name...))
	return strings.TrimSpace(string(text))
}

func readSize(system fs.FS, cache string, typical int) int {
	size, _ := humanize.ParseBytes(read(system, cache, "size") + "iB") // as in "512K"
	return cmp.Or(int(size), typical)
}

// readSets leaves out the empty ones, such as the node of a GPU's memory.
func readSets(system fs.FS, pattern string) (sets []coreSet) {
	names, _ := fs.Glob(system, pattern)
	for _, name := range names {
		if cores := parseCores(read(system, name)); cores.count() > 0 {
			sets = append(sets, cores)
		}
	}
	return sets
}

// Place is where in its machine a rank is bound to run. Each part is numbered from 1, and is 0
// if the rank may leave it or it is not known.
type Place struct{ Socket, Node, Cache uint16 }

// Compare orders places so that those which share more lie closer.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Socket, other.Socket), cmp.Compare(p.Node, other.Node), cmp.Compare(p.Cache, other.Cache))
}

func (l *layout) place(cores *coreSet) Place {
	within := func(sets []coreSet) uint16 {
		return uint16(1 + slices.IndexFunc(sets, func(s coreSet) bool { return s.common(cores) == cores.count() }))
	}
	return Place{within(l.sockets), within(l.nodes), within(l.caches[:len(l.caches)-1])}
}

// tenants are a machine's ranks that may run on the same cores.
type tenants struct {
	cores *coreSet
	ranks int
}

// cacheShare returns the least that a rank on the given cores has of a shared cache, in bytes. Ranks
// that are bound to several caches are taken to spread evenly over their cores.
func (l *layout) cacheShare(own *coreSet, all []tenants) int {
	share := math.MaxInt
	for i := range l.caches {
		cache := &l.caches[i]
		if cache.common(own) == 0 {
			continue
		}
		var used coreSet
		ranks := -1e-6 // so that rounding errors add no rank
		for _, t := range all {
			ranks += float64(t.ranks*cache.common(t.cores)) / float64(t.cores.count())
			used.merge(t.cores)
		}
		share = min(share, l.cacheSizes[i]/min(int(math.Ceil(ranks)), cache.common(&used)))
	}
	return share
}
