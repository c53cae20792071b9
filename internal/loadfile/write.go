// Package loadfile writes and reads load files in the format of DARMA/vt: a JSON file
// for each rank, STEM.RANK.json, with the tasks of each phase and what they sent.
package loadfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tutti/tutti/internal/stored"
)

// version is that of what tutti writes. vt's schema has room for it only among the attributes.
const version = 1

// Task is a task to be written.
type Task struct {
	ID     uint64
	Home   int
	Time   float64
	Pinned bool
}

// Edge is what one task sent another. Their times are not used.
type Edge struct {
	From, To        Task
	Bytes, Messages float64
}

// Phase is one rank's part of a phase.
type Phase struct {
	ID    int
	Tasks []Task
	Edges []Edge
}

// ending closes the list of phases and the file. Each new phase is written over it.
const ending = "\n]}\n"

// Writer adds phases to one rank's file, which is plain, and whole between calls.
type Writer struct {
	path          string
	rank          int
	opening       []byte
	end, previous int64 // where the ending is, and was before the last phase; 0 without a file
}

// NewWriter returns a writer for a rank of a job, whose ranks have the given hosts.
func NewWriter(stem string, rank int, hosts []int) *Writer {
	size, seat := 0, 0
	for other, host := range hosts {
		if other == rank {
			seat = size
		}
		if host == hosts[rank] {
			size++
		}
	}
	opening := fmt.Appendf(nil, `{"type":"LBDatafile","metadata":{"type":"LBDatafile","rank":%d,`+
		`"shared_node":{"id":%d,"size":%d,"rank":%d,"num_nodes":%d},"attributes":{"tutti_version":%d,"tutti_ranks":%d}},"phases":[`,
		rank, hosts[rank], size, seat, slices.Max(hosts)+1, version, len(hosts))
	return &Writer{path: fmt.Sprintf("%s.%d.json", stem, rank), rank: rank, opening: opening}
}

// Append adds a phase. The first call replaces any old file. After an error, the file
// has the phases that it had.
func (w *Writer) Append(p Phase) error {
	if w.end == 0 {
		if err := w.create(); err != nil {
			return err
		}
	}
	var text []byte
	if w.end > int64(len(w.opening)) {
		text = append(text, ',')
	}
	w.previous = w.end
	err := w.writeEnd(w.appendPhase(text, p))
	if err != nil {
		w.Undo()
	}
	return err
}

// Undo takes back the last Append. It is for use after a failure, so it reports none of its own.
func (w *Writer) Undo() {
	w.end = w.previous
	_ = w.writeEnd(nil)
}

func (w *Writer) create() (err error) {
	// The program may change its directory between phases.
	if w.path, err = filepath.Abs(w.path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(w.path), 0o777); err != nil {
		return err
	}
	if err := stored.Replace(w.path, slices.Concat(w.opening, []byte(ending))); err != nil {
		return err
	}
	w.end = int64(len(w.opening))
	return nil
}

func (w *Writer) writeEnd(text []byte) error {
	f, err := os.OpenFile(w.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	end := w.end + int64(len(text))
	_, err = f.WriteAt(append(text, ending...), w.end)
	if err == nil {
		err = f.Truncate(end + int64(len(ending)))
	}
	w.end = end
	return errors.Join(err, f.Close())
}

func (w *Writer) appendPhase(text []byte, p Phase) []byte {
	text = fmt.Appendf(text, "\n"+`{"id":%d,"tasks":[`, p.ID)
	for _, t := range p.Tasks {
		text = appendEntity(append(text, "\n"+`{"entity":`...), t)
		text = appendFloat(fmt.Appendf(text, `,"node":%d,"resource":"cpu","time":`, w.rank), t.Time)
		text = append(text, "},"...)
	}
	text = append(bytes.TrimSuffix(text, []byte(",")), `],"communications":[`...)
	for _, e := range p.Edges {
		text = appendEntity(append(text, "\n"+`{"type":"SendRecv","from":`...), e.From)
		text = appendEntity(append(text, `,"to":`...), e.To)
		text = appendFloat(fmt.Appendf(text, `,"messages":%.0f,"bytes":`, e.Messages), e.Bytes)
		text = append(text, "},"...)
	}
	return append(bytes.TrimSuffix(text, []byte(",")), "]}"...)
}

func appendEntity(text []byte, t Task) []byte {
	return fmt.Appendf(text, `{"type":"object","id":%d,"home":%d,"migratable":%t}`, t.ID, t.Home, !t.Pinned)
}

// appendFloat never writes what reads as an integer, which vt's validator would refuse.
func appendFloat(text []byte, x float64) []byte {
	start := len(text)
	text = strconv.AppendFloat(text, x, 'g', -1, 64)
	if !bytes.ContainsAny(text[start:], ".e") {
		text = append(text, ".0"...)
	}
	return text
}
