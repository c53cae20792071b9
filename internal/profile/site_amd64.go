package profile

import "unsafe"

//go:generate go run -C ../kernel/gen ./frame -out ../../profile/site_amd64.s

// frame is what a frame pointer points at, by Go's internal ABI.
type frame struct {
	caller   *frame
	returnTo uintptr
}

// framePointer returns its caller's.
func framePointer() unsafe.Pointer

// Locate returns the innermost place in the program among its callers, or nil. It follows
// frame pointers, since runtime.Callers takes several times as long as a short call.
func (s *sites) Locate() *Site {
	for f := (*frame)(framePointer()); f != nil; f = f.caller {
		a := s.slot(f.returnTo)
		if a.pc == 0 {
			s.learn(f.returnTo)
			return s.Locate() // which keeps this loop's variables in registers
		}
		if a.site != nil {
			return a.site
		}
	}
	return nil
}
