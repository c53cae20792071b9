// Package ccall makes the calls into C that are on a message's critical path.
package ccall

// Frame is a call of a C function that takes up to seven integers or pointers, and
// returns an int. It must not lie on a stack.
type Frame struct {
	Function  uintptr
	Arguments [7]uintptr

	// The rest spares crossings into C, and applies while calls return zero.

	// Retries counts down as the call is made again, for as long as *Until is zero.
	Retries uintptr
	Until   *int32
	// Then, unless nil, is the next call to make.
	Then *Frame
}
