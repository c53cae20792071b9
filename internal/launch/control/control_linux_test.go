package control

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoster(t *testing.T) {
	var r Roster
	missing := func() string {
		_, when, _ := r.Missing()
		return when
	}
	for _, kind := range []Kind{Hello, Begun} {
		r.Note(0, kind)
		r.Note(1, kind)
	}
	r.Note(1, Ended)
	r.Leave(1)
	assert.Empty(t, missing(), "rank 1 finished first")
	r.Note(0, Ended)
	r.Note(0, Begun)
	assert.Contains(t, missing(), "without joining")

	r = Roster{}
	r.Leave(1)
	assert.Empty(t, missing(), "a program that never calls Run")
	r.Note(1, Begun)
	assert.Contains(t, missing(), "in the middle")
}

func TestCardsIgnoreCaseAndSpace(t *testing.T) {
	t.Setenv("TUTTI_ALGO", "ring")
	t.Setenv("TUTTI_TRANSPORT", "")
	plain := NewCard(1)
	t.Setenv("TUTTI_ALGO", " Ring\r")
	t.Setenv("TUTTI_TRANSPORT", "AUTO")
	require.NoError(t, AgreeWithoutMPI([]Card{plain, NewCard(1)}))

	t.Setenv("TUTTI_HOST", strings.Repeat("h", 200))
	require.ErrorContains(t, Agree([]Card{plain, NewCard(1)}), "rank 1: TUTTI_HOST is longer")
	plain.Version++
	require.ErrorContains(t, AgreeWithoutMPI([]Card{plain, plain}), "build both with one version")
}

func listen(t testing.TB, greet func(*Link, Message)) string {
	listener, err := Listen()
	require.NoError(t, err)
	t.Cleanup(listener.Close)
	go func() { assert.NoError(t, listener.Serve(greet)) }()
	return listener.Address
}

// pair returns the two ends of a link.
func pair(t testing.TB, welcome Message) (near, far *Link, memory *os.File) {
	links := make(chan *Link, 1)
	near, memory, err := Dial(t.Context(), listen(t, func(link *Link, _ Message) {
		link.Send(welcome)
		links <- link
	}), 0, Card{})
	require.NoError(t, err)
	t.Cleanup(near.Close)
	return near, <-links, memory
}

func TestWelcomeBringsTheSameMemory(t *testing.T) {
	memory, err := NewMemory()
	require.NoError(t, err)
	defer memory.Close()
	_, far, received := pair(t, Message{Kind: Welcome, Files: []*os.File{memory}})
	defer far.Close()
	defer received.Close()
	require.NoError(t, memory.Truncate(123))
	info, err := received.Stat()
	require.NoError(t, err)
	assert.EqualValues(t, 123, info.Size())
}

// A rank's last words decide whether its exit is a failure.
func TestLastMessageOutlivesItsSender(t *testing.T) {
	near, far, _ := pair(t, Message{Kind: Welcome})
	near.Send(Message{Kind: Begun}) // which far never reads
	far.Send(Message{Kind: Failed, Text: strings.Repeat("\x01", 2*maxText)})
	far.Close()
	m, err := near.Receive()
	require.NoError(t, err)
	assert.Len(t, m.Text, maxText)
	_, err = near.Receive()
	require.Error(t, err)
}

func TestDialEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, _, err := Dial(ctx, listen(t, func(link *Link, _ Message) {
		_, _ = link.Receive()
		link.Close()
	}), 0, Card{})
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestDialWaitsForRoomInTheBacklog(t *testing.T) {
	listener, err := Listen()
	require.NoError(t, err)
	defer listener.Close()
	raw, err := listener.listener.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) { assert.NoError(t, syscall.Listen(int(fd), 0)) }))
	first, err := connect(t.Context(), listener.Address) // which fills it
	require.NoError(t, err)
	defer first.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, _, err = Dial(ctx, listener.Address, 1, Card{})
	require.ErrorIs(t, err, context.DeadlineExceeded)

	time.AfterFunc(10*time.Millisecond, func() {
		_ = listener.Serve(func(link *Link, _ Message) {
			link.Send(Message{Kind: Welcome})
			link.Close()
		})
	})
	link, _, err := Dial(t.Context(), listener.Address, 1, Card{})
	require.NoError(t, err)
	link.Close()
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte(`{"kind":"hello","rank":1,"card":{"version":1}}`))
	f.Add([]byte(`{"kind":`))
	near, far, _ := pair(f, Message{Kind: Welcome})
	defer far.Close()
	f.Fuzz(func(t *testing.T, packet []byte) {
		if _, err := far.conn.Write(append(packet[:min(len(packet), maxMessage)], ' ')); err != nil {
			t.Fatal(err)
		}
		if _, err := near.Receive(); err != nil {
			require.ErrorContains(t, err, "malformed")
		}
	})
}
