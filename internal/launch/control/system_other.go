//go:build !linux

package control

import (
	"errors"
	"net"
	"os"
)

var errPlatform = errors.New("ranks are processes on Linux only; start the program directly for goroutine ranks")

const rightsSize = maxFiles

// NewMemory fails: it needs Linux.
func NewMemory() (*os.File, error) { return nil, errPlatform }

// CheckUser refuses a peer that is another user's.
func CheckUser(*net.UnixConn) error { return errPlatform }
func peerProcess(*net.UnixConn) int { return 0 }
func encodeFiles([]*os.File) []byte { return nil }
func decodeFiles([]byte) []*os.File { return nil }
func isReset(error) bool            { return false }
