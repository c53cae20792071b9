// Package ccall makes the calls into C that are on a message's critical path.
package ccall

// Frame is a call of a C function that takes up to seven integers or pointers, and
// returns an int. It must not lie on a stack.
type Frame struct {
	Function  uintptr
	Arguments [7]uintptr
}
