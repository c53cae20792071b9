// Package ingest reads measurements in any form that users have them: result
// files, their CSV, and the text of nccl-tests, rccl-tests, OSU, IMB and tutti bench.
package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/stored"
)

// Facts are what the user knows of a run. The zero value of each says nothing.
type Facts struct {
	// Ranks, Hosts and Subject count where the text does not give them.
	Ranks, Hosts int
	Subject      string
	// Name replaces the library's name, and Algorithm says what it ran.
	Name, Algorithm string
}

// MissingError says that a file lacks a fact, and which flag gives it.
type MissingError struct {
	Line       int
	What, Flag string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("the table at line %d does not say %s: give %s", e.Line, e.What, e.Flag)
}

// Reading is what a file held.
type Reading struct {
	// Launches has an entry for each layout of ranks.
	Launches []*result.File
	// Remarks say what was assumed, converted or left out. A log's launches hold them too, as notes.
	Remarks []string
}

// maxBytes leaves room for the debug lines of thousands of ranks.
const maxBytes = 256 << 20

// Read reads a file of any known form. Facts apply to benchmarks' text only.
func Read(path string, facts Facts) (Reading, error) {
	return stored.ReadUpTo(maxBytes, path, func(data []byte) (Reading, error) { return decode(data, facts) })
}

var (
	jsonStart = regexp.MustCompile(`^\s*\{\s*("|$)`)
	colours   = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	plain     = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "\x00", "")
)

func decode(data []byte, facts Facts) (Reading, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	switch {
	case err != nil:
		return Reading{}, err
	case len(bytes.TrimSpace(data)) == 0:
		return Reading{}, errors.New("the file is empty")
	case jsonStart.Match(data):
		launches, err := result.Decode(data)
		return Reading{Launches: launches}.overruling(facts), err
	}
	text := colours.ReplaceAllString(plain.Replace(string(data)), "")
	if s, ok := findSheet(text); ok {
		r, err := s.read()
		return r.overruling(facts), err
	}
	return readLog(text, facts)
}

// overruling remarks on the facts that a stored file denies. That is no error,
// since they may be meant for a log that is read beside it.
func (r Reading) overruling(facts Facts) Reading {
	denied := func(flag string, given bool, agrees func(*result.File) bool) {
		if given && !slices.ContainsFunc(r.Launches, agrees) {
			r.remark("%s does not apply, since the file says otherwise", flag)
		}
	}
	name := canonical(facts.Subject)
	denied("--ranks", facts.Ranks > 0, func(f *result.File) bool { return f.Ranks == facts.Ranks })
	denied("--hosts", facts.Hosts > 0, func(f *result.File) bool { return f.Hosts == facts.Hosts })
	denied("--subject", name != "", func(f *result.File) bool {
		return slices.ContainsFunc(f.Points, func(p result.Point) bool { return p.Subject == name })
	})
	return r
}
