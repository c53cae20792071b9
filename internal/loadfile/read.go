package loadfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/tutti/tutti/balance"
)

// First stands for the earliest phase.
const First = -1

// Recording is one phase of all ranks.
type Recording struct {
	Phase   int
	Phases  []int // all that rank 0 has, ascending
	Problem balance.Problem
}

// fileName splits a path into its stem, its rank and its extensions.
var fileName = regexp.MustCompile(`(?is)^(.*\.)(\d+)(\.json(?:\.br)?)$`)

type rankFile struct {
	file
	path string
	rank int
}

// Read reads a phase, which may be [First], from the files of all ranks, in any order.
func Read(paths []string, phase int) (Recording, error) {
	if len(paths) == 0 {
		return Recording{}, errors.New("no load files were given")
	}
	files, records := make([]rankFile, len(paths)), 0
	for i, path := range paths {
		f, err := readFile(path, phase)
		if err != nil {
			return Recording{}, err
		}
		files[i], phase, records = f, f.phase.id, records+len(f.phase.tasks)+len(f.phase.edges)
		if err := usualLimits.checkRecords(records); err != nil {
			return Recording{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	slices.SortStableFunc(files, func(a, b rankFile) int { return cmp.Compare(a.rank, b.rank) })
	if err := checkRanks(files); err != nil {
		return Recording{}, err
	}
	return Recording{phase, slices.Sorted(slices.Values(files[0].ids)), problem(files)}, nil
}

func readFile(path string, phase int) (rankFile, error) {
	in, err := os.Open(path)
	if err != nil {
		return rankFile{}, err
	}
	defer in.Close()
	f, l := rankFile{path: path, rank: -1}, usualLimits
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		l = l.forSize(info.Size())
	}
	if f.file, err = decode(in, phase, l); err != nil {
		return f, fmt.Errorf("%s: %w", path, err)
	}
	if f.phase == nil {
		return f, fmt.Errorf("%s has no phase %d; it has %s", path, phase, List(slices.Sorted(slices.Values(f.ids))))
	}
	if f.metadata.Rank != nil {
		f.rank = *f.metadata.Rank
	} else if parts := fileName.FindStringSubmatch(path); parts != nil {
		f.rank, _ = strconv.Atoi(parts[2]) // too large a rank is as good as the largest
	}
	if f.rank < 0 {
		return f, fmt.Errorf("%s does not say whose it is: name it STEM.RANK.json", path)
	}
	return f, nil
}

// List spells phases, and leaves out the middle of a long list.
func List(phases []int) string {
	const shown = 12
	text := ""
	for i, id := range phases[:min(len(phases), shown)] {
		if i == shown-1 && len(phases) > shown {
			text, id = text+"..., ", phases[len(phases)-1]
		}
		text += strconv.Itoa(id) + ", "
	}
	return text[:max(len(text)-2, 0)]
}

// checkRanks requires one file for each rank. vt does not record how many there are,
// so the lack of the last shows only if a file names it, a host is short of ranks, or its file
// lies beside the others.
func checkRanks(files []rankFile) error {
	onHost := map[int]int{}
	for rank, f := range files {
		if node := f.metadata.SharedNode; node != nil {
			onHost[node.ID]++
		}
		if f.rank < rank {
			return fmt.Errorf("%s and %s are both of rank %d", files[rank-1].path, f.path, f.rank)
		}
		if f.rank > rank {
			return missing(rank, f)
		}
	}
	for _, f := range files {
		ranks, node := f.metadata.Attributes.Ranks, f.metadata.SharedNode
		if ranks > len(files) || f.named >= len(files) || node != nil && (onHost[node.ID] < node.Size || len(onHost) < node.Hosts) {
			return missing(len(files), f)
		}
		if ranks > 0 && ranks < len(files) {
			return fmt.Errorf("%s is from a job of %d ranks, so %s is from another", f.path, ranks, files[ranks].path)
		}
	}
	if last := files[len(files)-1]; last.metadata.Attributes.Ranks == 0 && !wholeHosts(files, onHost) {
		return checkSiblings(last)
	}
	return nil
}

// wholeHosts reports whether the files, of which no host is short, say how many hosts there are.
// A further file is then left over from a larger job.
func wholeHosts(files []rankFile, onHost map[int]int) bool {
	return !slices.ContainsFunc(files, func(f rankFile) bool {
		node := f.metadata.SharedNode
		return node == nil || node.Hosts != len(onHost) || node.Size != onHost[node.ID]
	})
}

// checkSiblings looks beside the last rank's file for that of a higher rank.
func checkSiblings(last rankFile) error {
	dir, name := filepath.Split(last.path)
	own := fileName.FindStringSubmatch(name)
	if own == nil {
		return nil
	}
	// A name's number need not be the rank, which the metadata may give.
	number, _ := strconv.Atoi(own[2])
	entries, _ := os.ReadDir(cmp.Or(dir, ".")) // a folder that cannot be listed shows nothing
	for _, entry := range entries {
		parts := fileName.FindStringSubmatch(entry.Name())
		if parts == nil || parts[1] != own[1] || number != last.rank {
			continue
		}
		if rank, _ := strconv.Atoi(parts[2]); rank > last.rank {
			return fmt.Errorf("the file of rank %d is missing, yet %s lies beside the others: give all, or move it away if it is another job's",
				last.rank+1, dir+entry.Name())
		}
	}
	return nil
}

func missing(rank int, sibling rankFile) error {
	if parts := fileName.FindStringSubmatch(sibling.path); parts != nil {
		return fmt.Errorf("the file of rank %d is missing: %s%d%s", rank, parts[1], rank, parts[3])
	}
	return fmt.Errorf("the file of rank %d is missing", rank)
}

// problem joins the ranks' phases. It leaves out the edges of tasks that no file has.
func problem(files []rankFile) balance.Problem {
	p := balance.Problem{Ranks: len(files), Hosts: make([]int, len(files))}
	index, hosts := map[key]int{}, map[int]int{}
	for rank, f := range files {
		if node := f.metadata.SharedNode; node != nil {
			if _, ok := hosts[node.ID]; !ok {
				hosts[node.ID] = len(hosts)
			}
			p.Hosts[rank] = hosts[node.ID]
		}
		for _, t := range f.phase.tasks {
			index[t.key] = len(p.Tasks)
			p.Tasks = append(p.Tasks, balance.Task{Load: t.time, Rank: rank, Pinned: t.pinned})
		}
	}
	for _, f := range files {
		for _, e := range f.phase.edges {
			from, sender := index[e.from]
			to, receiver := index[e.to]
			if sender && receiver {
				p.Edges = append(p.Edges, balance.Edge{From: from, To: to, Bytes: e.bytes, Messages: e.messages})
			}
		}
	}
	return p
}
