//go:build !amd64

package profile

import "runtime"

// Locate returns the innermost place in the program among its callers, or nil.
func (s *sites) Locate() *Site {
	var callers [8]uintptr
	for skip := 2; ; skip += len(callers) {
		n := runtime.Callers(skip, callers[:])
		for _, pc := range callers[:n] {
			if s.slot(pc).pc == 0 {
				s.learn(pc)
			}
			if site := s.slot(pc).site; site != nil {
				return site
			}
		}
		if n < len(callers) {
			return nil
		}
	}
}
