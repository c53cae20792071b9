package profile

import "github.com/tutti/tutti/internal/census"

// sites knows, for the return addresses that it has met, which are the program's.
type sites struct {
	recent [256]address
	all    map[uintptr]*Site
}

type address struct {
	pc   uintptr
	site *Site // nil within the library
}

// siteOf returns the site of a return address, or nil if that is not in the program.
func (s *sites) siteOf(pc uintptr) *Site {
	a := &s.recent[uint8(pc)]
	if a.pc != pc {
		s.recall(pc)
	}
	return a.site
}

func (s *sites) recall(pc uintptr) {
	site, known := s.all[pc]
	if !known {
		// Only an address that another follows is expanded into the calls inlined there.
		if name := census.Site([]uintptr{pc, 0}); name != "" {
			site = &Site{name: name, latest: new(Row)}
		}
		if s.all == nil {
			s.all = map[uintptr]*Site{}
		}
		s.all[pc] = site
	}
	s.recent[uint8(pc)] = address{pc, site}
}
