package loadfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/andybalholm/brotli"

	"github.com/tutti/tutti/internal/placement"
)

// limits bound what a small compressed file can make its reader spend.
type limits struct {
	expanded int // the bytes that a compressed file may hold
	value    int // the bytes of one task, communication or string
	depth    int // the nesting of what is skipped
	records  int // the tasks and communications of a phase, in all files
}

var usualLimits = limits{expanded: 256 << 20, value: 4 << 20, depth: 100, records: 1 << 24}

// forSize lowers the limits for a small file. vt's files expand by a factor of some tens.
func (l limits) forSize(bytes int64) limits {
	const anyway, factor = 8 << 20, 1000
	l.expanded = int(min(int64(l.expanded), anyway+factor*min(bytes, int64(l.expanded))))
	return l
}

type entity struct {
	Type       string
	ID         *uint64
	Seq        *uint64 `json:"seq_id"`
	Collection uint64  `json:"collection_id"`
	Home       int
	Migratable *bool
}

// key identifies an entity by its id, or else by its collection and seq_id.
type key struct {
	id, collection uint64
	sequential     bool
}

func (e entity) key() (k key, ok bool) {
	switch {
	case e.ID != nil:
		return key{id: *e.ID}, true
	case e.Seq != nil:
		return key{*e.Seq, e.Collection, true}, true
	}
	return key{}, false
}

// rank returns the highest that the entity names: its home, or the rank that it is.
func (e entity) rank() int {
	if e.Type == "node" && e.ID != nil {
		return max(e.Home, int(min(*e.ID, math.MaxInt32)))
	}
	return e.Home
}

type task struct {
	key    key
	time   float64
	pinned bool
}

type edge struct {
	from, to        key
	bytes, messages float64
}

type phase struct {
	id    int
	tasks []task
	edges []edge
}

type metadata struct {
	Type       string
	Rank       *int
	SharedNode *struct {
		ID, Size int
		Hosts    int `json:"num_nodes"`
	} `json:"shared_node"`
	Phases struct {
		// vt leaves out a phase that repeats the one before it.
		Repeated struct {
			List  []int
			Range [][2]int
		} `json:"identical_to_previous"`
	}
	Attributes struct {
		Version int `json:"tutti_version"`
		Ranks   int `json:"tutti_ranks"`
	}
}

func (m metadata) repeats(id int) bool {
	r := m.Phases.Repeated
	return slices.Contains(r.List, id) || slices.ContainsFunc(r.Range, func(r [2]int) bool { return r[0] <= id && id <= r[1] })
}

// file is what is kept of one rank's file.
type file struct {
	metadata metadata
	named    int    // the highest rank that any of its phases names
	ids      []int  // of all its phases
	phase    *phase // the wanted one, or nil
}

// meter passes on so many bytes, and then fails.
type meter struct {
	io.Reader
	left int
	full error
}

func (m *meter) Read(p []byte) (int, error) {
	if m.left < 0 {
		return 0, m.full
	}
	n, err := m.Reader.Read(p[:min(len(p), m.left+1)])
	if m.left -= n; m.left < 0 {
		err = m.full
	}
	return n, err
}

// decoder reads a file piece by piece, so that it holds two phases at most.
type decoder struct {
	json   *json.Decoder
	meter  *meter // is refilled for each piece
	limits limits
	named  int
}

// decode reads a plain or compressed file, and keeps one phase, which may be First.
func decode(r io.Reader, want int, l limits) (file, error) {
	in := bufio.NewReader(r)
	if mark, _ := in.Peek(3); string(mark) == "\ufeff" {
		_, _ = in.Discard(3)
	}
	start, err := in.Peek(in.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return file{}, err
	}
	if len(start) == 0 {
		return file{}, errors.New("it is empty")
	}
	r, form := in, "it is not a load file"
	if !bytes.HasPrefix(bytes.TrimLeft(start, " \t\r\n"), []byte("{")) {
		r = &meter{brotli.NewReader(in), l.expanded, limitError{"it expands to over %d bytes; decompress it if that is right", l.expanded}}
		form = "it is neither JSON nor a load file compressed with brotli"
	}
	m := &meter{Reader: r, full: limitError{"it has a value of over %d bytes", l.value}}
	f, err := (&decoder{json: json.NewDecoder(m), meter: m, limits: l}).file(want)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return f, errors.New("it is truncated")
	case err == nil || errors.As(err, new(limitError)) || errors.As(err, new(contentError)):
		return f, err
	}
	return f, fmt.Errorf("%s: %w", form, err)
}

type limitError struct {
	format string
	limit  int
}

func (e limitError) Error() string { return fmt.Sprintf(e.format, e.limit) }

// contentError is about what well-formed JSON says.
type contentError struct{ error }

func invalid(format string, args ...any) error { return contentError{fmt.Errorf(format, args...)} }

func (d *decoder) file(want int) (f file, err error) {
	err = d.object(func(name string) error {
		switch name {
		case "type":
			return d.value(&f.metadata.Type)
		case "metadata":
			return d.value(&f.metadata)
		case "phases":
			return d.array(func() error { return d.phase(&f, want) })
		}
		return d.skip()
	})
	if f.named = d.named; err != nil {
		return f, err
	}
	if _, err := d.token(); err == nil {
		return f, invalid("there is more after its end")
	} else if !errors.Is(err, io.EOF) {
		return f, err
	}
	switch m := f.metadata; {
	case m.Type != "" && m.Type != "LBDatafile":
		return f, invalid("its type is %.40q, not \"LBDatafile\"", m.Type)
	case m.Attributes.Version > version:
		return f, invalid("it has version %d, and this release reads up to %d", m.Attributes.Version, version)
	case len(f.ids) == 0:
		return f, invalid("it has no phases")
	case want == First:
	case f.phase != nil && (f.phase.id == want || m.repeats(want)):
		f.phase.id = want
	default:
		f.phase = nil
	}
	return f, nil
}

// phase keeps the first phase, or the last up to the wanted one, which may repeat it.
func (d *decoder) phase(f *file, want int) error {
	p := phase{id: -1}
	err := d.object(func(name string) error {
		switch name {
		case "id":
			return d.value(&p.id)
		case "tasks":
			return d.array(func() error { return d.task(&p) })
		case "communications":
			return d.array(func() error { return d.edge(&p) })
		}
		return d.skip()
	})
	switch {
	case err != nil:
		return err
	case p.id < 0:
		return invalid("a phase has no id, or a negative one")
	case f.phase != nil && f.phase.id == p.id:
		return invalid("it has phase %d twice", p.id)
	case want == First && (f.phase == nil || p.id < f.phase.id), p.id <= want && (f.phase == nil || p.id > f.phase.id):
		f.phase = &p
	}
	f.ids = append(f.ids, p.id)
	return nil
}

func (d *decoder) task(p *phase) error {
	var t struct {
		Entity entity
		Node   int
		Time   *float64
	}
	if err := d.value(&t); err != nil {
		return err
	}
	k, ok := t.Entity.key()
	switch {
	case !ok:
		return invalid("a task has neither an id nor a seq_id")
	case t.Time == nil:
		return invalid("task %d has no time", k.id)
	case !placement.IsAmount(*t.Time):
		return invalid("task %d has the time %v", k.id, *t.Time)
	}
	d.named = max(d.named, t.Entity.rank(), t.Node)
	p.tasks = append(p.tasks, task{k, *t.Time, t.Entity.Migratable != nil && !*t.Entity.Migratable})
	return d.limits.checkRecords(len(p.tasks) + len(p.edges))
}

// edge leaves out what was sent to or by a rank, rather than a task.
func (d *decoder) edge(p *phase) error {
	var e struct {
		From, To        entity
		Bytes, Messages float64
	}
	if err := d.value(&e); err != nil {
		return err
	}
	if !placement.IsAmount(e.Bytes) || !placement.IsAmount(e.Messages) {
		return invalid("a communication has %v bytes in %v messages", e.Bytes, e.Messages)
	}
	from, sender := e.From.key()
	to, receiver := e.To.key()
	if !sender || !receiver {
		return invalid("an end of a communication has neither an id nor a seq_id")
	}
	d.named = max(d.named, e.From.rank(), e.To.rank())
	if e.From.Type != "node" && e.To.Type != "node" {
		p.edges = append(p.edges, edge{from, to, e.Bytes, e.Messages})
	}
	return d.limits.checkRecords(len(p.tasks) + len(p.edges))
}

func (l limits) checkRecords(n int) error {
	if n > l.records {
		return limitError{"a phase has over %d tasks and communications", l.records}
	}
	return nil
}

func (d *decoder) token() (json.Token, error) {
	d.meter.left = d.limits.value
	return d.json.Token()
}

func (d *decoder) value(v any) error {
	d.meter.left = d.limits.value
	return d.json.Decode(v)
}

func (d *decoder) object(field func(name string) error) error {
	return d.sequence('{', func() error {
		t, err := d.token()
		if err != nil {
			return err
		}
		name, _ := t.(string)
		return field(name)
	})
}

func (d *decoder) array(item func() error) error { return d.sequence('[', item) }

// sequence calls item for each part of an object or array. A null has none.
func (d *decoder) sequence(opening json.Delim, item func() error) error {
	t, err := d.token()
	if err != nil || t == nil {
		return err
	}
	if t != opening {
		return fmt.Errorf("expected %v before byte %d", opening, d.json.InputOffset())
	}
	for d.json.More() {
		if err := item(); err != nil {
			return err
		}
	}
	_, err = d.token()
	return err
}

func (d *decoder) skip() error {
	for depth := 0; ; {
		t, err := d.token()
		switch t {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil || depth == 0 {
			return err
		}
		if depth > d.limits.depth {
			return limitError{"it is nested over %d deep", d.limits.depth}
		}
	}
}
