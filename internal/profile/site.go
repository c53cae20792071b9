package profile

import "github.com/tutti/tutti/internal/census"

// sites knows, for the return addresses that it has met, which are the program's. It is a hash
// table of its own, since a look-up in a map for each frame would take as long as a short call.
type sites struct {
	slots []address // a power of two of them, at most a quarter in use
	used  int
}

type address struct {
	pc   uintptr
	site *Site // nil within the library
}

// slot returns where an address is, or else an empty place for it.
func (s *sites) slot(pc uintptr) *address {
	for i := pc ^ pc>>7; ; i++ {
		if a := &s.slots[i&uintptr(len(s.slots)-1)]; a.pc == pc || a.pc == 0 {
			return a
		}
	}
}

// learn adds a return address.
func (s *sites) learn(pc uintptr) {
	if s.used++; 4*s.used > len(s.slots) {
		old := s.slots
		s.slots = make([]address, 2*len(old))
		for _, a := range old {
			*s.slot(a.pc) = a
		}
	}
	a := s.slot(pc)
	a.pc = pc
	// Only an address that another follows is expanded into the calls inlined there.
	if name := census.Site([]uintptr{pc, 0}); name != "" {
		a.site = &Site{name: name, latest: new(Row)}
	}
}
