//go:build !linux || !(amd64 || arm64)

package dynlib

import "errors"

var errPlatform = errors.New("tutti loads GPU libraries on linux/amd64 and linux/arm64 only")

func open(string) (uintptr, error) { return 0, errPlatform }

func lookup(uintptr, string) (uintptr, error) { return 0, errPlatform }

// Call is never reached, since no library loads here.
func (f *Function) Call(...uintptr) uintptr { panic(errPlatform) }

// Bind is never reached either.
func Bind[F any](*F, *Function) { panic(errPlatform) }

// KeepSignalHandlers has nothing to keep them from.
func KeepSignalHandlers() (restore func()) { return func() {} }
