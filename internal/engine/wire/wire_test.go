package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/peermem"
	"github.com/tutti/tutti/internal/transport"
)

func FuzzAnnouncement(f *testing.F) {
	for _, a := range []Announcement{{}, {1, 5, true, false, 0, nil}, {math.MaxUint64, MaxMessage, true, true, 1<<14 - 1, nil}, {2, 9, false, false, 0, &Pull{peermem.Offer{PID: 1, Address: 2, TicketAt: 3, Ticket: 4}, 8}}} {
		payload := make([]byte, a.Length())
		a.Encode(payload)
		got, err := DecodeAnnouncement(payload)
		require.NoError(f, err)
		require.Equal(f, a, got)
		f.Add(payload)
		f.Add(payload[1:])
	}
	f.Add(bytes.Repeat([]byte{0xff}, AnnouncementSize))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if a, err := DecodeAnnouncement(payload); err == nil {
			require.True(t, a.Size >= 0 && a.Size <= MaxMessage)
			again := make([]byte, a.Length())
			a.Encode(again)
			require.Equal(t, payload, again)
		}
	})
}

func FuzzFenced(f *testing.F) {
	f.Add([]byte{}, uint16(0))
	f.Add([]byte("a list that is too long"), uint16(3))
	f.Add(AppendFenced([]byte("message"), []int{4, 5}), uint16(5))
	f.Fuzz(func(t *testing.T, payload []byte, number uint16) {
		rank := int(number)
		message, _ := SplitFenced(payload, rank)
		require.True(t, bytes.HasPrefix(payload, message))
		for _, list := range [][]int{nil, {rank}, {rank + 1}, {rank + 2, rank, rank + 1}} {
			message, fenced := SplitFenced(AppendFenced(slices.Clone(payload), list), rank)
			require.Equal(t, string(payload), string(message))
			require.Equal(t, slices.Contains(list, rank), fenced)
		}
	})
}

func TestKindsThatBringNoWorkAreNotCounted(t *testing.T) {
	for _, kind := range []uint8{Data, Data | Partial, Message, Message | Announced, Active | Fence, Piece, Cut, Grant, Discard, Ack, CommFailed, Refused, EpochFailed} {
		require.True(t, Counts(kind), "%#x", kind)
	}
	for _, kind := range []uint8{Data | Wave, Insist, Full, Credit, Name, Void, Question, Answer, JobFailed} {
		require.False(t, Counts(kind), "%#x", kind)
	}
	require.Equal(t, []Class{Received, Received, Handled}, []Class{ClassOf(Data), ClassOf(Message), ClassOf(Active | Relayed)})
}

func TestAPeerCanExplainEveryHashAsItComes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var writer, reader Dictionary
	for range 8 * dictionaryLimit {
		value := random.IntN(1 + random.IntN(3*dictionaryLimit))
		if text := Describe(value); !writer.GaveLately(text.Hash) && writer.Give(text.Hash) {
			reader.Learn(text.Hash, text.JSON)
		}
		require.Equal(t, &value, LookUp[int](&reader, Describe(value).Hash))
	}
	require.Greater(t, writer.Edition(), uint32(2))
	require.LessOrEqual(t, len(reader.learned)+len(reader.earlier), 2*dictionaryLimit)
	require.Nil(t, LookUp[int](&reader, 1))
}

func TestErrorsSurviveTheWay(t *testing.T) {
	for _, shared := range []*commons.Commons{nil, new(commons.Commons)} {
		for _, cause := range []error{io.EOF, context.DeadlineExceeded} {
			sent := fault.New(fault.ErrPeerFailed, "Scan", []int{1, 2}, "it broke").Because(cause)
			n, err := Decode[Notice](Encode(Notice{Failure: NewErrors(shared).Export(sent)}), 3)
			require.NoError(t, err)
			got := NewErrors(shared).Import(n.Failure)
			require.EqualError(t, got, sent.Error())
			require.ErrorIs(t, got, fault.ErrPeerFailed)
			require.Equal(t, sent.Ranks, got.Ranks)
			require.Equal(t, shared != nil || !errors.Is(cause, io.EOF), errors.Is(got, cause))
		}
	}
}

func TestTheLongestNoticeFitsInAFrame(t *testing.T) {
	escaped := strings.Repeat("\x01", transport.MaxPayload) // six bytes each, in JSON
	n := Notice{Shared: true, Failure: NewErrors(new(commons.Commons)).Export(&fault.Error{
		Kind: fault.ErrClosed, Call: escaped, Ranks: slices.Repeat([]int{1 << 20}, 1<<16), Detail: escaped, Cause: errors.New(escaped),
	})}
	for range 1000 {
		n.Lineage = n.Lineage.Extend(Origin{math.MaxUint64, math.MaxUint64, math.MaxUint64})
	}
	require.LessOrEqual(t, len(Encode(n)), transport.MaxPayload)
}

func TestSignaturesNameTheirDifference(t *testing.T) {
	own := Signature{&Shape{Call: "Reduce", Element: Element{"point", "struct { X int }", 1}, Op: "Sum", Root: "root 0"}, 4}
	require.Equal(t, "Reduce(4 of point, Sum, root 0)", own.String())
	_, differ := own.Difference(own)
	require.False(t, differ)
	for want, change := range map[string]func(*Signature){
		"call":         func(s *Signature) { s.Shape = nil },
		"collective":   func(s *Signature) { s.Shape.Call = "Scan" },
		"element type": func(s *Signature) { s.Shape.Element.Hash = 2 },
		"length":       func(s *Signature) { s.Count = 5 },
		"op":           func(s *Signature) { s.Shape.Op = "Max" },
		"root":         func(s *Signature) { s.Shape.Root = "root 1" },
		"algorithm":    func(s *Signature) { s.Shape.Algorithm = "using tree" },
	} {
		theirs := Signature{new(*own.Shape), own.Count}
		change(&theirs)
		field, differ := own.Difference(theirs)
		require.True(t, differ)
		require.Equal(t, want, field)
		require.Equal(t, want == "element type", strings.Contains(own.Against(theirs), "point = struct { X int }"))
	}
}
