package shm

import (
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	mailboxSize = int(unsafe.Sizeof(Mailbox{}))
	ringSize    = int(unsafe.Sizeof(Ring{}))
	rankBuffers = smallBuffers*smallSize + mediumBuffers*mediumSize + largeBuffers*largeSize

	// partAlignment is a multiple of every page size.
	partAlignment = 64 << 10

	futexWait, futexWake = 0, 1
)

// Mapped is Memory in a file that the processes of one host map: mailboxes,
// then rings, then buffers. Its casts are the seam between bytes and layout.
type Mapped struct {
	bytes          []byte
	ranks          int
	rings, buffers int // offsets
}

// Map maps the start of file for the given number of ranks, lengthening the
// file if no other rank has.
func Map(file *os.File, ranks int) (*Mapped, error) {
	if ranks > MaxRanks {
		return nil, fmt.Errorf("%d ranks on one host: the limit is %d", ranks, MaxRanks)
	}
	align := func(n int) int { return (n + partAlignment - 1) &^ (partAlignment - 1) }
	m := &Mapped{ranks: ranks, rings: align(ranks * mailboxSize)}
	m.buffers = m.rings + align(ranks*ranks*ringSize)
	size := m.buffers + ranks*rankBuffers
	// Unlike truncating, this cannot shorten what a faster rank has extended.
	if err := unix.Fallocate(int(file.Fd()), 0, int64(size-1), 1); err != nil {
		return nil, fmt.Errorf("size shared memory: %w", err)
	}
	var err error
	m.bytes, err = unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %d bytes of shared memory: %w", size, err)
	}
	return m, nil
}

// Len returns how many bytes of the file are in use.
func (m *Mapped) Len() int64 { return int64(len(m.bytes)) }

// Close unmaps the memory.
func (m *Mapped) Close() error { return unix.Munmap(m.bytes) }

// Mailbox implements Memory.
func (m *Mapped) Mailbox(rank int) *Mailbox {
	return (*Mailbox)(unsafe.Pointer(&m.bytes[rank*mailboxSize]))
}

// Ring implements Memory.
func (m *Mapped) Ring(from, to int) *Ring {
	return (*Ring)(unsafe.Pointer(&m.bytes[m.rings+(to*m.ranks+from)*ringSize]))
}

// Buffer implements Memory.
func (m *Mapped) Buffer(id BufferID) []byte {
	// Each buffer before it takes a small one's size, and from each class on, the difference too.
	index := id.index()
	start := m.buffers + id.home()*rankBuffers + index*smallSize +
		max(index-firstMedium, 0)*(mediumSize-smallSize) + max(index-firstLarge, 0)*(largeSize-mediumSize)
	return m.bytes[start : start+id.Size()]
}

// Sleep implements Memory. Every failure of the wait is an early return.
func (m *Mapped) Sleep(rank int, state uint32, timeout time.Duration, _ <-chan struct{}) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&m.Mailbox(rank).state)),
		futexWait, uintptr(state), uintptr(unsafe.Pointer(&limit)), 0, 0)
}

// Wake implements Memory.
func (m *Mapped) Wake(rank int) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&m.Mailbox(rank).state)), futexWake, 1)
}
