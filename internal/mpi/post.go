package mpi

import (
	"fmt"
	"unsafe"

	"github.com/tutti/tutti/internal/ccall"
)

// Address is a rank, and the tag under which it receives.
type Address struct{ Rank, Tag int32 }

// These bound the tags that a Post may use on the private communicator.
const (
	FirstTag = unusedTag + 1
	LastTag  = 32767
)

// Post sends and receives a guest's messages, of under 2 GiB, for one thread at a time.
// They lie in the program's memory, or come from Alloc.
type Post struct {
	guest   *Guest
	comm    uintptr
	tag     int32
	frame   ccall.Frame
	request Request

	isend, recv, wait uintptr
}

// Messenger is a Post, or a test's stand-in for one.
type Messenger interface {
	Send(message []byte, to Address) (Request, error)
	Recv(room []byte, from Address) error
	Wait(Request) error
}

// Request is a send that has begun.
type Request uintptr

// NewPost returns one that receives under a tag.
func (g *Guest) NewPost(comm uintptr, tag int32) *Post {
	return &Post{guest: g, comm: comm, tag: tag, isend: g.pmpi["Isend"], recv: g.pmpi["Recv"], wait: g.pmpi["Wait"]}
}

// Send begins to send a message, which must stay as it is until Wait.
func (p *Post) Send(message []byte, to Address) (Request, error) {
	p.request = 0
	err := p.transfer("Isend", p.isend, message, to.Rank, to.Tag, address(&p.request))
	return p.request, err
}

// Recv receives a message that fits in room.
func (p *Post) Recv(room []byte, from Address) error {
	return p.transfer("Recv", p.recv, room, from.Rank, p.tag, p.guest.ignoreStatus)
}

// Wait ends a send.
func (p *Post) Wait(r Request) error {
	p.request = r
	p.frame.Arguments[0], p.frame.Arguments[1] = address(&p.request), p.guest.ignoreStatus
	return p.call("Wait", p.wait)
}

func (p *Post) transfer(name string, function uintptr, data []byte, rank, tag int32, last uintptr) error {
	at := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	p.frame.Arguments = [...]uintptr{at, uintptr(len(data)), p.guest.byteType, uintptr(rank), uintptr(tag), p.comm, last}
	return p.call(name, function)
}

func (p *Post) call(name string, function uintptr) error {
	p.frame.Function = function
	if code := p.frame.Call(); code != 0 {
		return fmt.Errorf("MPI_%s failed with code %d", name, code)
	}
	return nil
}
