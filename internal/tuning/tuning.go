// Package tuning holds the table of measured choices that `tutti tune` writes
// and that the automatic choice of algorithm reads.
package tuning

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/stored"
)

var header = stored.Header{Format: "tutti-tuning", Version: 1}

// Entry chooses the algorithm of one collective on one layout of ranks, for
// payloads of MinBytes to MaxBytes inclusive. The payload is the vector, or one
// rank's block: [schedule.Params.Count] times the element size.
type Entry struct {
	Collective string `json:"collective"`
	Ranks      int    `json:"ranks"`
	Hosts      int    `json:"hosts"`
	MinBytes   int    `json:"min_bytes"`
	MaxBytes   int    `json:"max_bytes"`
	Algorithm  string `json:"algorithm"`
}

type file struct {
	stored.Header
	Entries []Entry `json:"entries"`
}

type layout struct {
	collective   schedule.Collective
	ranks, hosts int
}

type choice struct {
	minBytes, maxBytes int
	algorithm          schedule.Algorithm
}

// Table is a checked set of entries. The nil table has no opinions.
type Table struct {
	entries []Entry
	choices map[layout][]choice // sorted and disjoint
}

// New checks the entries and returns their table.
func New(entries []Entry) (*Table, error) {
	t := &Table{entries: slices.Clone(entries), choices: map[layout][]choice{}}
	for i, e := range entries {
		l, c, err := resolve(e)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		t.choices[l] = append(t.choices[l], c)
	}
	for l, choices := range t.choices {
		slices.SortFunc(choices, func(a, b choice) int { return a.minBytes - b.minBytes })
		for i := 1; i < len(choices); i++ {
			if choices[i].minBytes <= choices[i-1].maxBytes {
				return nil, fmt.Errorf("two entries cover %v of %d bytes on %d ranks", l.collective, choices[i].minBytes, l.ranks)
			}
		}
	}
	return t, nil
}

func resolve(e Entry) (l layout, c choice, err error) {
	l, c = layout{ranks: e.Ranks, hosts: e.Hosts}, choice{minBytes: e.MinBytes, maxBytes: e.MaxBytes}
	if l.collective, err = schedule.ParseCollective(e.Collective); err != nil {
		return l, c, err
	}
	if c.algorithm, err = schedule.ByName(e.Algorithm); err != nil {
		return l, c, err
	}
	switch {
	case e.Hosts < 1 || e.Ranks < e.Hosts:
		return l, c, fmt.Errorf("%d ranks cannot run on %d hosts", e.Ranks, e.Hosts)
	case e.MinBytes < 0 || e.MaxBytes < e.MinBytes:
		return l, c, fmt.Errorf("%d to %d bytes is not a range", e.MinBytes, e.MaxBytes)
	}
	return l, c, Admit(l.collective, c.algorithm, e.Ranks, e.Hosts)
}

// sameTree names the algorithms that combine operands as the automatic choice
// does, where the ranks all share a host or all have their own.
var sameTree = []string{"recursive-doubling", "rabenseifner", "tree", "direct", "star", "mesh"}

// hasSameTree also knows the radices that are powers of two.
func hasSameTree(a schedule.Algorithm) bool {
	for k := 2; k > 0; k *= 2 {
		if a == schedule.Radix(k) {
			return true
		}
	}
	return slices.Contains(sameTree, a.Name())
}

// Admit returns nil if a table may choose the algorithm: it has a schedule for
// the collective, and cannot change how a reduction rounds.
func Admit(c schedule.Collective, a schedule.Algorithm, ranks, hosts int) error {
	if c > schedule.Alltoall {
		return fmt.Errorf("%v has no one payload size to choose by", c)
	}
	if _, err := a.Schedule(schedule.Params{Collective: c, Size: 2, Count: 2, ElemSize: 1}); err != nil {
		return err
	}
	switch {
	case !c.Reduces():
		return nil
	case c == schedule.Scan || c == schedule.ExclusiveScan:
		return fmt.Errorf("the algorithms of %v round differently, so its choice is fixed", c)
	case !hasSameTree(a):
		return fmt.Errorf("%s would change how %v rounds: choose among %s, and radix with a power of two for k",
			a.Name(), c, strings.Join(sameTree, ", "))
	case hosts != 1 && hosts != ranks:
		return fmt.Errorf("%s would change how %v rounds with %d ranks on %d hosts", a.Name(), c, ranks, hosts)
	}
	return nil
}

// Load reads a table from a file.
func Load(path string) (*Table, error) { return stored.Read(path, decode) }

func decode(data []byte) (*Table, error) {
	var f file
	if err := stored.Decode(data, header, &f); err != nil {
		return nil, err
	}
	return New(f.Entries)
}

// Save writes the table to a file.
func (t *Table) Save(path string) error { return stored.Write(path, &file{header, t.entries}) }

// Entries returns what the table was made from.
func (t *Table) Entries() []Entry { return slices.Clone(t.entries) }

// Lookup returns the table's algorithm for a payload, as [Entry] measures it,
// or nil if the table has no opinion. It does not allocate.
func (t *Table) Lookup(c schedule.Collective, ranks, hosts, bytes int) schedule.Algorithm {
	if t == nil {
		return nil
	}
	for _, choice := range t.choices[layout{c, ranks, hosts}] {
		if choice.minBytes <= bytes && bytes <= choice.maxBytes {
			return choice.algorithm
		}
	}
	return nil
}

// Digest identifies the table's choices, however its file orders or spells
// them. It is empty for the nil table.
func (t *Table) Digest() string {
	if t == nil {
		return ""
	}
	var lines []string
	for l, choices := range t.choices {
		for _, c := range choices {
			lines = append(lines, fmt.Sprintln(l.collective, l.ranks, l.hosts, c.minBytes, c.maxBytes, c.algorithm.Name()))
		}
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	return fmt.Sprintf("%x", sum[:8])
}
