package engine

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/match"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/inproc"
)

// victim is rank 0 of 3, in the middle of a receive and a reduction. The test
// plays its peers, frame by frame.
type victim struct {
	*Engine
	ctx   context.Context
	world *Comm
	peers []transport.Shared
	// store is the receive's 8 int32 and the reduction's, between guard bytes.
	store   []byte
	request *Request
	handled []string
	// The values that mean something in a header's fields.
	streams, shapes, counts []uint64
}

const (
	guard       = 0xee
	victimLimit = 32 << 20
)

// These index a victim's values.
const (
	onWorld, onObject, onReduction, onTransfer = 0, 1, 2, 3
	ofEpoch, ofReduction, ofNothing            = 1, 2, 3
	eight, int32s, firstOfRank2, firstOfRank9  = 2, 3, 4, 5
)

var frameCalls = []uint32{0, 1, 2, 1 << 31}

func (v *victim) Prepare() {}

func (v *victim) Handle(_ context.Context, payload []byte) error {
	v.handled = append(v.handled, string(payload))
	return nil
}

// begin has all three ranks make an object group, after which only the victim has an engine.
func (v *victim) begin(t *testing.T) (object *active.Object) {
	place := Placement{World: team.World(make([]int, 3)), Commons: new(commons.Commons)}
	var ranks sync.WaitGroup
	errs := make([]error, 3)
	for place.Rank, place.Local = range inproc.New(3) {
		e := New(place)
		ctx, world, err := e.Begin(context.Background(), Settings{
			Log: slog.New(slog.DiscardHandler), WarnAfter: time.Hour, QueueLimit: victimLimit, Fail: func(*fault.Error) {},
		})
		require.NoError(t, err)
		g := active.Group{Name: "object", Methods: []active.Method{{Name: "Method", Handler: v}}, Adopt: func(o *active.Object) unsafe.Pointer {
			if e.Rank() == 0 {
				v.Engine, v.ctx, v.world, object = e, ctx, world, o
			}
			return nil
		}}
		if e.Rank() > 0 {
			v.peers = append(v.peers, place.Local)
		}
		ranks.Go(func() {
			if errs[e.Rank()] = world.NewObject(ctx, g); e.Rank() > 0 {
				_ = e.End(true) // there is no remote transport to close
			}
		})
	}
	ranks.Wait()
	require.NoError(t, errors.Join(errs...))
	return object
}

func newVictim(t *testing.T) *victim {
	v, layout := &victim{store: bytes.Repeat([]byte{guard}, 5*32)}, element.Of[int32]()
	object, vector := v.begin(t), Memory{Base: unsafe.Pointer(&v.store[3*32]), Len: 8}
	require.NoError(t, object.Reduce(v.ctx, &active.Reduction{Call: Call{
		Spec: Spec{Collective: schedule.Allreduce, Op: kernel.Avg, Count: 8, Type: layout, Algorithm: schedule.Ring}, Dst: vector, Src: vector,
	}}, nil))
	v.request = v.world.Start(v.ctx, &Transfer{
		Call: "Recv", Type: layout, Receives: true, From: match.Any, Dst: Memory{Base: unsafe.Pointer(&v.store[32]), Len: 8},
	})

	v.loop.Lock()
	defer v.loop.Unlock()
	epoch, _ := v.loop.EpochOf(v.ctx)
	for c := range v.comms.All() {
		if c.Stream() {
			v.streams = []uint64{v.world.state.ID(), object.ID(), c.ID(), 1, 2, v.Closing().state.ID()}
			v.shapes = []uint64{0, epoch.ID(), wire.Describe(c.Recall(0).Shape).Hash, 99, 1 << 63}
		}
	}
	v.counts = []uint64{0, 1, 8, layout.Hash(), inbox.Relay(2, 1), inbox.Relay(9, 1), math.MaxUint64}
	return v
}

// frame spells one frame of a script. Its numbers, but for the kind, index the victim's values.
func frame(from, kind, stream, shape, call, count uint8, payload string) []byte {
	return append([]byte{from - 1, kind, stream, shape, call, count, uint8(len(payload))}, payload...)
}

func announcement(size int, prepaid bool) string {
	payload := make([]byte, wire.AnnouncementSize)
	wire.Announcement{Transfer: 1, Size: size, Prepaid: prepaid}.Encode(payload)
	return string(payload)
}

// feed has the victim take a script's frames, and run the handlers that they call for. It
// stops short of a message that the victim would allocate more than its limit for.
func (v *victim) feed(t *testing.T, script []byte) {
	for len(script) >= 7 && v.Failure() == nil && v.world.Stats().Held <= victimLimit {
		at := func(i, n int) int { return int(script[i]) % n }
		size, port := min(int(script[6]), len(script)-7), v.peers[at(0, 2)].Port(0)
		payload, ok := port.Reserve(size)
		require.True(t, ok)
		copy(payload, script[7:])
		port.Send(transport.Header{
			Kind: script[1], Stream: v.streams[at(2, len(v.streams))], Shape: v.shapes[at(3, len(v.shapes))],
			Call: frameCalls[at(4, len(frameCalls))], Count: v.counts[at(5, len(v.counts))],
		}, false)
		v.Listen()
		looks := 0
		_ = v.world.Until(v.ctx, func() bool { looks++; return looks > 3 }) // a frame may rightly fail it
		script = script[7+size:]
	}
}

// play feeds the victim a script, ends its Run, and returns what the script made its job fail with.
func (v *victim) play(t *testing.T, script []byte) *fault.Error {
	v.feed(t, script)
	failure := v.Failure()
	v.Abort(fault.New(fault.ErrPeerFailed, "Run", nil, "the script is over"))
	require.NoError(t, v.End(false))
	for i := 0; i < len(v.store); i += 2 * 32 {
		require.Equal(t, 32, bytes.Count(v.store[i:][:32], []byte{guard}), "a frame wrote outside its buffer")
	}
	return failure
}

func announceMessage(size int, prepaid bool) []byte {
	return frame(1, wire.Message|wire.Announced, onWorld, 0, 0, int32s, announcement(size, prepaid))
}

func announceActive(size int) []byte {
	return frame(1, wire.Active|wire.Announced, onObject, ofEpoch, 0, 0, announcement(size, false))
}

func piece(from uint8, payload string) []byte {
	return frame(from, wire.Piece, onTransfer, 0, 0, 0, payload)
}

var malformedScripts = map[string][]byte{
	"an unknown kind":             frame(1, wire.Active-1, 0, 0, 0, 0, ""),
	"impossible length":           announceMessage(wire.MaxMessage+1, false),
	"repeated":                    slices.Concat(announceMessage(8, false), announceMessage(8, false)),
	"that can be sent so":         announceMessage(2<<20, true),
	"of nothing that":             frame(1, wire.Credit|wire.Announced, 0, 0, 0, 0, announcement(8, false)),
	"more of a message":           slices.Concat(announceMessage(8, false), piece(1, "1234"), piece(1, "56789")),
	"than was announced":          piece(1, "1234"),
	"half of a message":           slices.Concat(announceActive(8), frame(1, wire.Cut, onTransfer, 0, 0, 0, "")),
	"method that does not exist":  frame(1, wire.Active, onObject, ofEpoch, 1, 0, ""),
	"from outside its group":      frame(1, wire.Active|wire.Relayed, onObject, ofEpoch, 0, firstOfRank9, ""),
	"acknowledgement of nothing":  frame(1, wire.Ack, 0, ofEpoch, 0, 0, ""),
	"credit of an unknown class":  frame(1, wire.Credit, 0, 0, 2, 0, ""),
	"unexpected end of JSON":      frame(1, wire.Question, 0, 0, 0, 0, `{"Run":`),
	"a rank outside the job":      frame(1, wire.Answer, 0, 0, 0, 0, `{"Edges":[{"To":[3]}]}`),
	"an unknown departure":        frame(1, wire.Answer, 0, 0, 0, 0, `{"Gone":4}`),
	"a failure without its error": frame(1, wire.CommFailed, 0, 0, 0, 0, `{}`),
	"an unknown kind of error":    frame(1, wire.EpochFailed, 0, ofNothing, 0, 0, `{"Failure":{"Kind":9}}`),
}

func TestAMalformedFrameEndsTheJobAndNamesItsSender(t *testing.T) {
	for says, script := range malformedScripts {
		err := newVictim(t).play(t, script)
		require.NotNil(t, err, says)
		require.ErrorContains(t, err, "rank 1 sent rank 0 a malformed frame")
		require.ErrorContains(t, err, says)
		require.Equal(t, []int{1}, err.Ranks)
	}
}

// Its first piece would have the rank allocate it all, and Go cannot recover from that.
func TestNoPlaceIsGrantedToAMessageThatNoMemoryHolds(t *testing.T) {
	v := newVictim(t)
	v.feed(t, announceActive(wire.MaxMessage))
	granted := v.world.Stats().Held
	_ = v.play(t, nil)
	require.LessOrEqual(t, granted, victimLimit)
}

var (
	messageScript = slices.Concat(announceMessage(8, false), piece(1, "1234"), piece(1, "5678"))
	activeScript  = slices.Concat(
		frame(2, wire.Active, onObject, ofEpoch, 0, 0, "first"),
		frame(1, wire.Active|wire.Relayed, onObject, ofEpoch, 0, firstOfRank2, string(wire.AppendFenced([]byte("second"), []int{0}))),
		announceActive(4), piece(1, "long"),
		frame(2, wire.Active|wire.Fence, onObject, 0, 0, 1, ""),
		frame(2, wire.Active, onObject, ofEpoch, 0, 1, "third"),
	)
	// The handshake, and the ring's four steps, of which the last is announced.
	dataScript = slices.Concat(
		frame(2, wire.Data, onReduction, ofReduction, 0, eight, ""),
		frame(2, wire.Data, onReduction, ofReduction, 0, eight, "123456789012"),
		frame(2, wire.Data, onReduction, ofReduction, 0, eight, "12345678"),
		frame(2, wire.Data, onReduction, ofReduction, 0, eight, "mnopqrstuvwx"),
		frame(2, wire.Data|wire.Announced, onReduction, ofReduction, 0, eight, announcement(12, false)),
		piece(2, "abcd"), piece(2, "efghijkl"),
	)
)

func TestScriptsReachTheVictimsBuffersAndHandlers(t *testing.T) {
	v := newVictim(t)
	require.Nil(t, v.play(t, messageScript))
	require.Equal(t, Status{Source: 1, Count: 2}, v.request.Status())
	require.Equal(t, "12345678", string(v.store[32:40]))

	v = newVictim(t)
	require.Nil(t, v.play(t, activeScript))
	require.Equal(t, []string{"first", "long", "second", "third"}, v.handled)

	v = newVictim(t)
	require.Nil(t, v.play(t, dataScript))
	if !held.StandsIn { // a stand-in is copied back only when the epoch ends
		require.Equal(t, "abcdefghijklmnopqrstuvwx", string(v.store[3*32+8:4*32]))
	}
}

func FuzzFrames(f *testing.F) {
	for _, says := range slices.Sorted(maps.Keys(malformedScripts)) {
		f.Add(malformedScripts[says])
	}
	f.Add(messageScript)
	f.Add(activeScript)
	f.Add(dataScript)
	f.Add(slices.Concat(frame(1, wire.Name, 0, ofNothing, 0, 0, `{"Call":"Barrier"}`), frame(1, wire.Data, onWorld, ofNothing, 0, 0, "")))
	f.Add(frame(1, wire.Active|wire.Acknowledged, onObject, ofNothing, 0, 0, "1234"))
	for kind := wire.Piece; kind <= wire.JobFailed; kind++ {
		f.Add(slices.Concat(announceMessage(64, false),
			frame(1, kind, onTransfer, ofEpoch, 0, 0, `{"Run":1,"Graph":true,"Blamed":[1],"Failure":{"Kind":0,"Cause":"x"}}`)))
	}
	f.Fuzz(func(t *testing.T, script []byte) { _ = newVictim(t).play(t, script) })
}

func FuzzNotice(f *testing.F) {
	f.Add([]byte(`{"Serial":1,"Signature":{"Shape":{"Call":"Allreduce","Element":{"Name":"int"}},"Count":3},"Blamed":[0,2],"Gone":1}`))
	f.Add([]byte(`{"Serial":2,"Edges":[{"Serial":1,"To":[0,2],"Room":true},{"Any":true}]}`))
	f.Add([]byte(`{"Failure":{"Kind":4,"Call":"Scan","Ranks":[1],"Cause":"context canceled","Known":1},"Lineage":[{"Parent":1,"Copy":2}]}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var failures []*wire.Failure
		var named []int
		if n, err := wire.Decode[wire.Notice](payload, 3); err == nil {
			failures = append(failures, n.Failure)
		}
		if a, err := wire.Decode[diagnose.Answer](payload, 3); err == nil {
			require.NotPanics(t, func() { _ = a.Signature.String() })
			require.LessOrEqual(t, a.Gone, diagnose.BackgroundReturned)
			named = a.Blamed
			for _, edge := range a.Edges {
				named = append(named, edge.To...)
			}
			if a.Failure != nil {
				failures = append(failures, a.Failure)
			}
		}
		for _, failure := range failures {
			err := wire.NewErrors(new(commons.Commons)).Import(failure)
			require.Contains(t, fault.Kinds, err.Kind)
			named = append(named, err.Ranks...)
		}
		require.Subset(t, []int{0, 1, 2}, named)
	})
}

func (v *victim) HandleBatch(ctx context.Context, _ int, payload []byte) error {
	return v.Handle(ctx, payload)
}

func (v *victim) Answer(ctx context.Context, payload []byte) (*pool.Long, error) {
	return pool.GetLong(0), v.Handle(ctx, payload)
}
