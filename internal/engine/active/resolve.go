package active

import "unsafe"

// Bind implements codec.Binder: it returns the owner of a group's member on this rank, or
// nil. It takes the lock.
func (s *Scheduler) Bind(id uint64) unsafe.Pointer {
	s.loop.Lock()
	defer s.loop.Unlock()
	if o := s.objects[id]; o != nil {
		return o.owner
	}
	return nil
}
