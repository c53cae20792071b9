// Package wire defines what ranks send each other: the kinds of frame, the names
// and signatures that they refer to, and the rare frames that carry JSON.
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/tutti/tutti/internal/peermem"
	"github.com/tutti/tutti/internal/transport"
)

// Protocol is the version of the frames and of the shared-memory layout.
const Protocol = 2

// The kinds of frame that carry a program's data, and what the header holds in each.
const (
	// Data is part of a collective's message. Stream is the communicator, Call the
	// call's number on it, and Shape and Count its signature. The low bits are flags.
	Data uint8 = 0x80
	// Partial marks Data that holds accumulators, not elements.
	Partial uint8 = 0x01
	// Wave marks Data that ends an epoch. It takes no credit, since no rank is more
	// than one wave ahead, and it is left out of the counts that waves sum.
	Wave uint8 = 0x02

	// Message is a point-to-point message. Stream is the communicator, Shape the tag,
	// and Count the hash of the element type.
	Message uint8 = 0x01

	// Active is a message to an object. Stream is the object, Shape the epoch and Call
	// the method. Count is how many broadcasts its sender had made to the object.
	Active uint8 = 0x20
	// Acknowledged marks an Active message that its epoch does not count.
	Acknowledged uint8 = 0x01
	// Relayed marks one on its way down a tree. Count is then its origin's world rank
	// above its number, and the payload ends in a Fenced list.
	Relayed uint8 = 0x02
	// Fence marks one without payload or handler: its sender's broadcast number Count
	// follows what it has sent directly.
	Fence uint8 = 0x04

	// Reply marks the answer to a call: Shape is that call, and Call is 1 if the payload is a Notice.
	Reply uint8 = 0x08

	// Announced marks any of the above whose payload is an Announcement, and whose
	// bytes follow in pieces.
	Announced uint8 = 0x40
)

// The kinds of frame that the link layer sends for itself. Stream is a transfer.
const (
	Piece   uint8 = iota + 2 // the next bytes
	Cut                      // no more will come, but the Count bytes that have been started directly
	Grant                    // the receiver has a place; unless Count is zero, for chunks of that size on lane Call; it has pulled Shape bytes, and Call is then 1 if it cannot pull
	Discard                  // the receiver will never want it, or has pulled it
	Insist                   // the sender is in a cycle of waits; Call is a Class, and Count an identifier, odd if that is certain
	Full                     // answers Insist: the receiver is at its limit of Count bytes
	Credit                   // Call is a Class, Count the limit and Shape the window
	Name                     // Shape is a hash, and the payload says what it stands for
	Void                     // a reserved frame that the sender gave up

	// Ack acknowledges an Active message of epoch Shape.
	Ack

	// These carry JSON.
	Question    // a diagnose.Question
	Answer      // a diagnose.Answer
	CommFailed  // a Notice: call Call failed on communicator Stream
	Refused     // a Notice: the sender had a bad argument to that call
	EpochFailed // a Notice about epoch Shape
	JobFailed   // a Notice
)

// Counts reports whether frames of a kind can bring work or news that the end of an
// epoch or Run must wait for.
func Counts(kind uint8) bool {
	if kind&Data != 0 {
		return kind&Wave == 0
	}
	const counted = 1<<Message | 1<<Piece | 1<<Cut | 1<<Grant | 1<<Discard | 1<<Ack | 1<<CommFailed | 1<<Refused | 1<<EpochFailed
	return kind >= Active || uint32(counted)>>kind&1 != 0
}

// Class is one of a link's two accounts of credit. They are apart because a rank may
// leave either kind of message waiting while it takes the other.
type Class uint8

// The classes.
const (
	Received Class = iota // Data and Message
	Handled               // Active
	Classes
)

// ClassOf returns the class of a kind of frame that carries a program's data.
func ClassOf(kind uint8) Class {
	if kind&(Data|Active) == Active {
		return Handled
	}
	return Received
}

// Cost returns the credit that a message takes: about what it takes to keep it.
func (c Class) Cost(bytes int) int {
	if c == Handled {
		return bytes + 8
	}
	return bytes + 256
}

// MaxMessage is the longest message, in bytes.
const MaxMessage = 1 << 46

// Announcement opens a transfer.
type Announcement struct {
	Transfer uint64
	Size     int
	// Prepaid says that credit covers the bytes, which follow without a Grant.
	Prepaid bool
	// Direct offers to send them in chunks, on a lane that the Grant may name.
	Direct bool
	// Lane is that of a message that is both, and is already on its way as one chunk.
	Lane uint16
	// Pull, unless nil, offers to let the receiver read them from the sender's memory.
	Pull *Pull
}

// Pull is such an offer. The bytes are read in multiples of Unit.
type Pull struct {
	peermem.Offer
	Unit int
}

// AnnouncementSize is the length of an encoded Announcement, and pullSize what its Pull adds.
const AnnouncementSize, pullSize = 16, 40

// laneShift leaves room for a lane below transport.Unasked, above the size and two flags.
const laneShift = 50

// Length returns that of the encoding.
func (a Announcement) Length() int {
	if a.Pull == nil {
		return AnnouncementSize
	}
	return AnnouncementSize + pullSize
}

// Encode fills a payload of that length.
func (a Announcement) Encode(payload []byte) {
	size := uint64(a.Lane)<<laneShift | uint64(a.Size)<<2
	if a.Direct {
		size |= 2
	}
	if a.Prepaid {
		size |= 1
	}
	binary.LittleEndian.PutUint64(payload, a.Transfer)
	binary.LittleEndian.PutUint64(payload[8:], size)
	if p := a.Pull; p != nil {
		for i, word := range [...]uint64{p.PID, p.Address, p.TicketAt, p.Ticket, uint64(p.Unit)} {
			binary.LittleEndian.PutUint64(payload[AnnouncementSize+8*i:], word)
		}
	}
}

// DecodeAnnouncement is the inverse of Encode.
func DecodeAnnouncement(payload []byte) (Announcement, error) {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(payload[8*i:]) }
	if len(payload) != AnnouncementSize && len(payload) != AnnouncementSize+pullSize || word(1)%(1<<laneShift)>>2 > MaxMessage {
		return Announcement{}, errors.New("a message of impossible length")
	}
	a := Announcement{Transfer: word(0), Size: int(word(1) % (1 << laneShift) >> 2), Lane: uint16(word(1) >> laneShift), Prepaid: word(1)&1 != 0, Direct: word(1)&2 != 0}
	if len(payload) == AnnouncementSize {
		return a, nil
	}
	if a.Size == 0 || word(6) == 0 || word(6) > transport.MaxPayload {
		return Announcement{}, errors.New("an offer of impossible elements")
	}
	a.Pull = &Pull{peermem.Offer{PID: word(2), Address: word(3), TicketAt: word(4), Ticket: word(5)}, int(word(6))}
	return a, nil
}

// AppendFenced ends a Relayed payload with the world ranks that are sent a Fence for it.
func AppendFenced(payload []byte, ranks []int) []byte {
	for _, rank := range ranks {
		payload = binary.LittleEndian.AppendUint32(payload, uint32(rank))
	}
	return binary.LittleEndian.AppendUint32(payload, uint32(len(ranks)))
}

// SplitFenced returns the message in a Relayed payload, and whether a rank is sent a
// Fence for it. A payload without a proper list yields an empty message.
func SplitFenced(payload []byte, rank int) (message []byte, fenced bool) {
	end := len(payload) - 4
	if end < 0 || int(binary.LittleEndian.Uint32(payload[end:])) > end/4 {
		return nil, false
	}
	first := end - 4*int(binary.LittleEndian.Uint32(payload[end:]))
	for at := first; at < end && !fenced; at += 4 {
		fenced = int(binary.LittleEndian.Uint32(payload[at:])) == rank
	}
	return payload[:first], fenced
}

// Mix derives an identifier on which ranks agree without communicating.
func Mix(parent, child uint64) uint64 {
	x := (parent ^ parent>>31) * 0x9e3779b97f4a7c15
	x = (x + child ^ x>>29) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>32) * 0x94d049bb133111eb
	return x ^ x>>29
}
