// Package control is the channel on which the processes of one machine find
// each other, pass their shared memory and learn of each other's end.
//
// It is a Unix socket in Linux's abstract namespace: no network port, no file,
// and no name once the listener is closed. Both ends refuse another user.
package control

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// Kind says what a Message is.
type Kind string

// A rank says Hello and gets Welcome or Refused. The rest follow at any time.
const (
	Hello   Kind = "hello"   // Rank, Card
	Welcome Kind = "welcome" // with the shared memory, if any, as its file
	Refused Kind = "refused" // Text
	Begun   Kind = "begun"   // the sender has started a Run, with Grace
	Ended   Kind = "ended"   // that Run went well
	Failed  Kind = "failed"  // Rank failed, with Text
	Lost    Kind = "lost"    // Rank is gone, as Text says

	Leaving   Kind = "leaving"   // Rank has begun a shutdown, with Text
	Withdrawn Kind = "withdrawn" // the sender's Run has ended in a shutdown
	Returned  Kind = "returned"  // the sender's function has, with Verdict
	Mustered  Kind = "mustered"  // every rank's has, with Verdict
)

// Limits of one Message.
const (
	maxText    = 4 << 10
	maxMessage = 8 * maxText // JSON may spell a byte with six
	maxFiles   = 1
)

// Message is one packet on a Link.
type Message struct {
	Kind Kind   `json:"kind"`
	Rank int    `json:"rank"`
	Text string `json:"text,omitempty"`
	Card Card   `json:"card,omitzero"`

	Grace   time.Duration `json:"grace,omitempty"`
	Verdict Verdict       `json:"verdict,omitzero"`

	// Files belong to the receiver of a message; the sender keeps its own.
	Files []*os.File `json:"-"`
}

// CloseFiles closes the files that came with a message.
func CloseFiles(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// Link is a connection between two processes. Send is safe for concurrent use.
type Link struct{ conn *net.UnixConn }

const network = "unixpacket"

// Listener accepts Links.
type Listener struct {
	// Address is what Dial takes. It is random, so jobs never meet.
	Address  string
	listener *net.UnixListener
}

// Listen opens a Listener at a new address.
func Listen() (*Listener, error) {
	if errPlatform != nil {
		return nil, errPlatform
	}
	address := "@tutti-" + rand.Text()
	listener, err := net.ListenUnix(network, &net.UnixAddr{Name: address})
	return &Listener{Address: address, listener: listener}, err
}

// Serve calls greet, on a goroutine each, with every Link of this user that says
// Hello. It returns when the listener is closed or fails.
func (l *Listener) Serve(greet func(*Link, Message)) error {
	for {
		conn, err := l.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			link := &Link{conn}
			if CheckUser(conn) == nil {
				if hello, err := link.Receive(); err == nil && hello.Kind == Hello {
					greet(link, hello)
					return
				}
			}
			link.Close()
		}()
	}
}

// Close removes the address. Links stay open.
func (l *Listener) Close() { l.listener.Close() }

// Dial says hello to the listener at address, and returns the link and the
// shared memory, if any, that the welcome brings.
func Dial(ctx context.Context, address string, rank int, card Card) (*Link, *os.File, error) {
	conn, err := connect(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	link := &Link{conn}
	stop := context.AfterFunc(ctx, link.Close)
	memory, err := link.greet(rank, card)
	if !stop() {
		err = fmt.Errorf("waiting for the other ranks to join: %w", context.Cause(ctx))
	}
	if err != nil {
		link.Close()
		return nil, nil, err
	}
	return link, memory, nil
}

// connect waits for room in the listener's backlog. Go's sockets do not block, so
// the kernel refuses them while it is full.
func connect(ctx context.Context, address string) (*net.UnixConn, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		conn, err := net.DialUnix(network, nil, &net.UnixAddr{Name: address})
		if !errors.Is(err, syscall.EAGAIN) {
			return conn, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the job to accept this rank: %w", context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

func (l *Link) greet(rank int, card Card) (*os.File, error) {
	if err := CheckUser(l.conn); err != nil {
		return nil, err
	}
	l.Send(Message{Kind: Hello, Rank: rank, Card: card})
	reply, err := l.Receive()
	switch {
	case err != nil:
		return nil, fmt.Errorf("no answer from the job: %w", err)
	case reply.Kind != Welcome:
		return nil, errors.New(reply.Text)
	case len(reply.Files) == 0:
		return nil, nil
	}
	return reply.Files[0], nil
}

// Send sends m, with its Text cut to 4 KiB. It reports no error: a peer that is
// gone shows in Receive.
func (l *Link) Send(m Message) {
	m.Text = m.Text[:min(len(m.Text), maxText)]
	packet, _ := json.Marshal(m) // only strings and numbers
	_, _, _ = l.conn.WriteMsgUnix(packet, encodeFiles(m.Files), nil)
}

// Receive waits for the next message. It fails once the peer is gone and all
// that it sent has been received.
func (l *Link) Receive() (Message, error) {
	packet, rights := make([]byte, maxMessage), make([]byte, rightsSize)
	n, rightsLen, _, _, err := l.conn.ReadMsgUnix(packet, rights)
	if isReset(err) {
		// A peer that left messages unread is reported before those that it sent.
		n, rightsLen, _, _, err = l.conn.ReadMsgUnix(packet, rights)
	}
	if err != nil {
		return Message{}, err
	}
	if n == 0 {
		return Message{}, io.EOF
	}
	m := Message{Files: decodeFiles(rights[:rightsLen])}
	if err := json.Unmarshal(packet[:n], &m); err != nil {
		CloseFiles(m.Files)
		return Message{}, fmt.Errorf("malformed control message: %w", err)
	}
	return m, nil
}

// Peer returns the process at the other end, or 0 if this one cannot see it.
func (l *Link) Peer() int { return peerProcess(l.conn) }

// Drain makes Receive fail once it has returned what has already arrived.
func (l *Link) Drain() { _ = l.conn.CloseRead() }

// Close closes the link.
func (l *Link) Close() { l.conn.Close() }
