package engine

// The kinds of frame, and what the header's other fields hold in each.
const (
	// Part of a collective's message: Stream is the communicator, Call the
	// call's number on it, Shape and Count its signature. The low bits are flags.
	kindData    uint8 = 0x80
	dataPartial uint8 = 0x01 // accumulators, not elements
	dataQuiet   uint8 = 0x02 // part of a wave, so left out of the counts that waves sum
)

const (
	// The first frame of a parcel, whose length in bytes is Count.
	// A letter: Stream is the communicator, Shape the tag, Call the element type.
	kindLetter uint8 = iota + 1
	// An active message: Stream is the object, Shape the epoch, Call the
	// handler. The epoch either counts it or wants it acknowledged.
	kindCounted
	kindAcknowledged
	// The next frame of the sender's parcel, or word that none will come.
	kindMore
	kindCut

	kindName      // Shape is a hash, and the payload says what it stands for
	kindCredit    // Count is how many bytes of active messages were handled
	kindOverdraft // the sender is blocked, and will queue more active messages
	kindAck       // Shape is the epoch
	kindVoid      // a reserved frame that the sender gave up

	// These have a notice as their payload.
	kindStarved     // the sender is out of credit
	kindProbe       // Stream is a communicator, on which the sender has long waited
	kindStatus      // answers a probe
	kindCommFailed  // Stream is the communicator
	kindRefused     // the sender had a bad argument to call Call on communicator Stream
	kindEpochFailed // Shape is the epoch
	kindJobFailed
)

// counts reports whether frames of a kind can bring work or news that the end
// of an epoch or Run must wait for.
func counts(kind uint8) bool {
	switch kind {
	case kindLetter, kindCounted, kindAcknowledged, kindMore, kindCut,
		kindAck, kindCommFailed, kindRefused, kindEpochFailed:
		return true
	}
	return kind&(kindData|dataQuiet) == kindData
}
