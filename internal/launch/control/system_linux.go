package control

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

var errPlatform error

var rightsSize = unix.CmsgSpace(4 * maxFiles)

// NewMemory returns an empty file in memory that has no name in any file system.
func NewMemory() (*os.File, error) {
	fd, err := unix.MemfdCreate("tutti", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	memory := os.NewFile(uintptr(fd), "memfd:tutti")
	if err := memory.Chmod(0o600); err != nil {
		memory.Close()
		return nil, err
	}
	return memory, nil
}

func credentials(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer, errors.Join(controlErr, err)
}

func peerProcess(conn *net.UnixConn) int {
	if peer, err := credentials(conn); err == nil {
		return int(peer.Pid)
	}
	return 0
}

// CheckUser refuses a peer that is another user's.
func CheckUser(conn *net.UnixConn) error {
	peer, err := credentials(conn)
	if err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("the job belongs to user %d, and this process to user %d", peer.Uid, os.Geteuid())
	}
	return nil
}

func encodeFiles(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	return unix.UnixRights(fds...)
}

func decodeFiles(rights []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(rights)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed file"))
		}
	}
	return files
}

func isReset(err error) bool { return errors.Is(err, unix.ECONNRESET) }
