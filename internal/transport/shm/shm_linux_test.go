package shm

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/transporttest"
)

// mapEach gives every rank its own mapping of one file, as processes have.
func mapEach(t *testing.T, ranks int) []*Endpoint {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	file := os.NewFile(uintptr(fd), "test")
	defer file.Close()
	endpoints := make([]*Endpoint, ranks)
	for rank := range endpoints {
		memory, err := Map(file, ranks)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, memory.Close()) })
		endpoints[rank] = NewEndpoint(memory, rank, ranks)
	}
	return endpoints
}

func TestConformance(t *testing.T) {
	for _, size := range []int{2, 5} {
		results := make(chan error)
		for rank, endpoint := range mapEach(t, size) {
			go func() { results <- transporttest.Run(endpoint, rank, size) }()
		}
		for range size {
			require.NoError(t, <-results)
		}
	}
}

func TestLayoutKeepsLinesApart(t *testing.T) {
	require.EqualValues(t, 64, unsafe.Sizeof(slot{}))
	require.Zero(t, ringSize%linePair)
	require.Zero(t, mailboxSize%linePair)
}

func TestFrameWakesSleeper(t *testing.T) {
	e := mapEach(t, 2)
	e[1].Drowse(false)
	require.False(t, e[1].Sleep(time.Millisecond, nil))

	e[1].Drowse(false)
	woken := make(chan bool)
	go func() { woken <- e[1].Sleep(time.Hour, nil) }()
	time.Sleep(10 * time.Millisecond)
	_, ok := e[0].Port(1).Reserve(0)
	require.True(t, ok)
	e[0].Port(1).Send(transport.Header{}, false)
	require.True(t, <-woken)
}

func TestBusyPeersLeaveBuffersForOthers(t *testing.T) {
	const busy = 40
	var e []*Endpoint
	send := func(peer, size int) bool {
		for range patience + 1 {
			if _, ok := e[0].Port(peer).Reserve(size); ok {
				e[0].Port(peer).Send(transport.Header{}, false)
				return true
			}
		}
		return false
	}
	for _, size := range []int{largeSize, mediumSize, smallSize} {
		e = mapEach(t, busy+2)
		for peer := 1; peer <= busy; peer++ {
			require.True(t, send(peer, size))
			for frames := 1; send(peer, size); frames++ {
				require.Less(t, frames, ringSlots)
			}
		}
		for range 3 * ringSlots {
			require.True(t, send(busy+1, size))
			require.Len(t, e[busy+1].Port(0).Peek().Payload, size)
			e[busy+1].Port(0).Release()
		}
	}
}

// A payload that runs on over later slots may look like their stamps a lap later.
func TestPayloadNeverPassesForAFrame(t *testing.T) {
	e, random := mapEach(t, 2), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		payload, ok := e[0].Port(1).Reserve(random.IntN(inlineSize + 1))
		require.True(t, ok)
		next := lap(e[0].link(1).sent) + 1
		for i := range payload {
			payload[i] = next
		}
		e[0].Port(1).Send(transport.Header{}, false)
		require.Len(t, e[1].Port(0).Peek().Payload, len(payload))
		e[1].Port(0).Release()
		require.Nil(t, e[1].Port(0).Peek())
	}
}

func TestAFlowGoesRoundAsManyBuffersAsAskedFor(t *testing.T) {
	used := func(rotation int) int {
		e, buffers := mapEach(t, 2), map[*byte]bool{}
		e[0].Rotate(rotation)
		for i := range 10 * mediumBuffers {
			payload, ok := e[0].Port(1).Reserve(mediumSize)
			require.True(t, ok)
			payload[mediumSize-1] = byte(i)
			e[0].Port(1).Send(transport.Header{}, false)
			require.Equal(t, byte(i), e[1].Port(0).Peek().Payload[mediumSize-1])
			e[1].Port(0).Release()
			if i >= mediumBuffers { // by now the receiver keeps all that it may
				buffers[&payload[0]] = true
			}
		}
		return len(buffers)
	}
	require.Equal(t, 1, used(0))
	require.Equal(t, 48-mapEach(t, 1)[0].pools[medium].tradable, used(48*mediumSize))
}
