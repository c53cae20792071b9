// Package held has the race detector report a program that touches a buffer while a
// non-blocking call holds it. Without the detector, its types are empty and it does nothing.
//
// The library's own accesses would not do: they often happen on the program's goroutine, or
// before the call returns. So a new goroutine claims to read src and to write dst, and nothing
// orders it before the program until that is told of the call's end. The library's writes
// would conflict with the claim too, so they go to a stand-in, which is copied to dst at the end.
//
// Only buffers that lie in one run are watched. Methods expect the rank's lock to be held.
package held

func signal(done chan struct{}) {
	if done != nil {
		close(done)
	}
}
