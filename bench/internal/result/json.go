package result

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tutti/tutti/internal/stored"
)

// Version 2 lets a point have its own ranks and hosts. A file that has no such
// point is written as version 1.
var header = stored.Header{Format: "tutti-bench", Version: 2}

// Layout is the size of a launch.
type Layout struct {
	Ranks int `json:"ranks,omitempty"`
	Hosts int `json:"hosts,omitempty"`
}

// Layout returns the size of the launch.
func (f *File) Layout() Layout { return Layout{f.Ranks, f.Hosts} }

// Validate refuses a layout that no launch has.
func (l Layout) Validate() error {
	if l.Hosts < 1 || l.Ranks < l.Hosts {
		return fmt.Errorf("%d ranks cannot run on %d hosts", l.Ranks, l.Hosts)
	}
	return nil
}

// document is the stored form of one launch or several.
type document struct {
	File
	Points []placed `json:"points"`
}

type placed struct {
	Layout
	Point
}

// Load reads a result file that holds one launch.
func Load(path string) (*File, error) {
	launches, err := stored.Read(path, Decode)
	if err != nil {
		return nil, err
	}
	if len(launches) > 1 {
		return nil, fmt.Errorf("%s: holds %d layouts of ranks, not one", path, len(launches))
	}
	return launches[0], nil
}

// Decode returns a launch for each layout in a result file. It ignores keys that others have added.
func Decode(data []byte) ([]*File, error) {
	var d document
	fields, err := stored.Open(data, header)
	if err != nil {
		return nil, err
	}
	if err := fields.Decode(&d); err != nil {
		return nil, err
	}
	if err := d.Layout().Validate(); err != nil {
		return nil, err
	}
	if len(d.Points) == 0 {
		return []*File{&d.File}, nil
	}
	var launches []*File
	byLayout := map[Layout]*File{}
	for i, p := range d.Points {
		l := Layout{cmp.Or(p.Ranks, d.Ranks), cmp.Or(p.Hosts, d.Hosts)}
		if err := cmp.Or(l.Validate(), p.Point.Validate()); err != nil {
			return nil, fmt.Errorf("point %d: %w", i+1, err)
		}
		if byLayout[l] == nil {
			f := d.File
			f.Ranks, f.Hosts = l.Ranks, l.Hosts
			byLayout[l], launches = &f, append(launches, &f)
		}
		byLayout[l].Points = append(byLayout[l].Points, p.Point)
	}
	return launches, nil
}

// SaveJSON writes one launch or several. Several share the first one's
// description and all their notes, and are complete only if each is.
func SaveJSON(path string, launches ...*File) error {
	d := document{File: *launches[0]}
	d.Header = stored.Header{Format: header.Format, Version: min(len(launches), header.Version)}
	d.Notes, d.Versions = slices.Clone(d.Notes), map[string]string{}
	for _, f := range launches {
		d.Complete = d.Complete && f.Complete
		maps.Copy(d.Versions, f.Versions)
		for _, note := range f.Notes {
			if !slices.Contains(d.Notes, note) {
				d.Notes = append(d.Notes, note)
			}
		}
		var own Layout
		if len(launches) > 1 {
			own = f.Layout()
		}
		for _, p := range f.Points {
			d.Points = append(d.Points, placed{own, p})
		}
	}
	return stored.Write(path, &d)
}

// SaveJSON writes the file in the form that Load reads.
func (f *File) SaveJSON(path string) error { return SaveJSON(path, f) }
