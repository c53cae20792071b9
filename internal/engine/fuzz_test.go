package engine

import (
	"bytes"
	"context"
	"log/slog"
	"reflect"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// victim is rank 0 of 3, in the middle of a receive and a reduction. The test
// plays its peers, frame by frame.
type victim struct {
	*Engine
	// store is the receive's 8 int32 and the reduction's, between guard bytes.
	store   []byte
	request *Request
	// The values that mean something in a header's fields.
	streams, shapes []uint64
	calls           []uint32
}

const guard = 0xee

type idleHandler struct{}

func (idleHandler) Prepare()                  {}
func (idleHandler) Decode([]byte) error       { return nil }
func (idleHandler) Run(context.Context) error { return nil }

func newVictim(t *testing.T) *victim {
	hosts, int32s := make([]int, 3), reflect.TypeFor[int32]()
	e := New(Placement{Hosts: hosts, Local: inproc.New(3)[0], Causes: new(sync.Map)})
	ctx, world, err := e.Begin(context.Background(), Settings{
		Machines: hosts, Log: slog.New(slog.DiscardHandler), Patience: time.Hour, Fail: func(*fault.Error) {},
	})
	require.NoError(t, err)
	v := &victim{Engine: e, store: bytes.Repeat([]byte{guard}, 5*32)}
	o := &Object{comm: world, id: 1, name: "object", methods: []Method{{Name: "Method", Handler: idleHandler{}}}}
	e.objects[o.id] = o
	vector := Memory{Base: unsafe.Pointer(&v.store[3*32]), Len: 8}
	require.NoError(t, o.Reduce(ctx, &Reduction{Done: idleHandler{}, Call: Call{
		Spec: Spec{Collective: schedule.Allreduce, Op: kernel.Avg, Count: 8, Type: int32s, Algorithm: schedule.Ring}, Dst: vector, Src: vector,
	}}))
	v.request = world.Start(ctx, &Transfer{
		Call: "Recv", Type: int32s, Receives: true, From: Any, Dst: Memory{Base: unsafe.Pointer(&v.store[32]), Len: 8},
	})
	e.lock()
	defer e.unlock()
	stream := o.methods[0].stream
	v.streams = []uint64{world.id, o.id, stream.id, e.closing.id, 99}
	v.shapes = []uint64{0, e.root.id, stream.last.name.hash, 99, 1 << 63}
	v.calls = []uint32{0, 1, e.elements[int32s].id, 1 << 31}
	return v
}

var frameCounts = []uint64{0, 4, 8, 32, 33, 64, parcelLimit, parcelLimit + 1, 1<<64 - 1}

// frame spells one frame of a script. Its numbers index the victim's values.
func frame(from, kind, stream, shape, call, count uint8, payload string) []byte {
	return append([]byte{from, kind, stream, shape, call, count, uint8(len(payload))}, payload...)
}

// play has the victim take a script's frames, and then ends its Run.
func (v *victim) play(t *testing.T, script []byte) *fault.Error {
	v.lock()
	for len(script) >= 7 && v.fatal.Load() == nil {
		at := func(i, n int) int { return int(script[i]) % n }
		size := min(int(script[6]), len(script)-7)
		f := transport.Frame{Payload: append(v.buffers.get(size)[:0], script[7:][:size]...), Header: transport.Header{
			Kind: script[1], Stream: v.streams[at(2, len(v.streams))], Shape: v.shapes[at(3, len(v.shapes))],
			Call: v.calls[at(4, len(v.calls))], Count: frameCounts[at(5, len(frameCounts))],
		}}
		require.True(t, v.dispatch(v.peer(1+at(0, 2)), &f, stalled))
		for v.sweep(stalled); v.hasMessage(); {
			v.handleNext()
		}
		script = script[7+size:]
	}
	v.unlock()
	failure := v.Failure()
	v.Abort(fault.New(fault.ErrPeerFailed, "Run", nil, "the script is over"))
	require.NoError(t, v.End(false))
	for i := 0; i < len(v.store); i += 2 * 32 {
		require.Equal(t, 32, bytes.Count(v.store[i:][:32], []byte{guard}), "a frame wrote outside its buffer")
	}
	return failure
}

var malformedScripts = map[string][]byte{
	"an unknown kind":             frame(0, 0x7f, 0, 0, 0, 0, ""),
	"impossible length":           frame(0, kindLetter, 0, 0, 2, 7, ""),
	"inside another":              append(frame(0, kindCounted, 1, 1, 0, 6, "x"), frame(0, kindLetter, 0, 0, 2, 0, "")...),
	"more of a message":           append(frame(0, kindLetter, 0, 0, 2, 2, "1234"), frame(0, kindMore, 0, 0, 0, 0, "56789")...),
	"had not begun":               frame(0, kindCut, 0, 0, 0, 0, ""),
	"method that does not exist":  frame(0, kindCounted, 1, 1, 1, 0, ""),
	"acknowledgement of nothing":  frame(0, kindAck, 0, 1, 0, 0, ""),
	"credit for more":             frame(0, kindCredit, 0, 0, 0, 8, ""),
	"unexpected end of JSON":      frame(0, kindProbe, 0, 0, 0, 0, `{"Run":`),
	"a rank outside the job":      frame(0, kindStarved, 0, 0, 0, 0, `{"Ranks":[3]}`),
	"a failure without its error": frame(0, kindCommFailed, 0, 0, 0, 0, `{}`),
	"an unknown kind of error":    frame(0, kindEpochFailed, 0, 3, 0, 0, `{"Failure":{"Kind":9}}`),
}

func TestAMalformedFrameEndsTheJobAndNamesItsSender(t *testing.T) {
	for says, script := range malformedScripts {
		err := newVictim(t).play(t, script)
		require.NotNil(t, err, says)
		require.ErrorContains(t, err, "rank 1 sent rank 0 a malformed frame")
		require.ErrorContains(t, err, says)
	}
}

var (
	letterScript = append(frame(1, kindLetter, 0, 0, 2, 2, "1234"), frame(1, kindMore, 0, 0, 0, 0, "5678")...)
	// The handshake, and a first step of the ring.
	dataScript = append(frame(1, kindData, 2, 2, 0, 2, ""), frame(1, kindData, 2, 2, 0, 2, "12345678")...)
)

func TestAScriptReachesTheVictimsBuffers(t *testing.T) {
	v := newVictim(t)
	require.Nil(t, v.play(t, letterScript))
	require.Equal(t, Status{Source: 2, Count: 2}, v.request.Status())
	require.Equal(t, "12345678", string(v.store[32:40]))
}

func FuzzFrames(f *testing.F) {
	for _, script := range malformedScripts {
		f.Add(script)
	}
	f.Add(letterScript)
	f.Add(dataScript)
	f.Add(append(frame(0, kindName, 0, 3, 0, 0, `{"Call":"Barrier"}`), frame(0, kindData, 2, 3, 0, 0, "")...))
	f.Add(frame(0, kindAcknowledged, 1, 3, 0, 1, "1234"))
	for kind := kindStarved; kind <= kindJobFailed; kind++ {
		f.Add(frame(0, kind, 2, 1, 0, 0, `{"Run":1,"Collective":true,"Ranks":[1],"Failure":{"Kind":0,"Cause":"x"}}`))
	}
	f.Fuzz(func(t *testing.T, script []byte) { _ = newVictim(t).play(t, script) })
}

func FuzzNotice(f *testing.F) {
	f.Add(kindStatus, []byte(`{"Probe":1,"Shape":{"Call":"Allreduce","Element":"int"},"Count":3,"Ranks":[0,2]}`))
	f.Add(kindRefused, []byte(`{"Failure":{"Kind":4,"Call":"Scan","Ranks":[1],"Cause":"context canceled"}}`))
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		n, err := parseNotice(kind, payload, 3)
		if err != nil {
			return
		}
		require.Subset(t, []int{0, 1, 2}, n.Ranks)
		require.NotPanics(t, func() { _ = signature{n.Shape, n.Count}.String() })
		if n.Failure != nil {
			require.Contains(t, fault.Kinds, new(Engine).imported(n.Failure).Kind)
		}
	})
}

func TestTheLongestNoticeFitsInAFrame(t *testing.T) {
	e := New(Placement{Hosts: make([]int, 1)})
	escaped := string(bytes.Repeat([]byte{1}, transport.MaxPayload)) // six bytes each, in JSON
	ranks := make([]int, 1<<20)
	for i := range ranks {
		ranks[i] = 1<<20 + i
	}
	payload := e.encode(notice{Ranks: ranks, Failure: e.export(&fault.Error{
		Kind: fault.ErrClosed, Call: escaped, Ranks: ranks, Detail: escaped, Cause: fault.New(fault.ErrClosed, "", nil, "%s", escaped),
	})})
	require.LessOrEqual(t, len(payload), transport.MaxPayload)
}
