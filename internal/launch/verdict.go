package launch

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/mpi"
)

// verdicts passes the outcome of one Run of a suite round the ring of ranks.
//
// A rank that fails tells its peers in a frame, but gives up on one whose channel
// stays full. Elsewhere the end of the job releases that peer; in a suite this
// does. Every rank sends and receives one verdict, so none is left to cancel.
type verdicts struct {
	comm     *mpi.Comm
	requests *mpi.Requests[bool] // true labels the receive; guarded by the library's lock
	in, out  []byte
	hurry    chan struct{}
	done     chan error
}

const (
	verdictSize = 8 << 10 // JSON may spell a byte of the reason with six
	maxReason   = 1 << 10
	// verdictPeriod is long, so that a frame, which says more, usually comes first.
	verdictPeriod = 200 * time.Millisecond
)

// awaitVerdict calls failed if the previous rank's Run fails.
func awaitVerdict(comm *mpi.Comm, failed func(*LostError)) (*verdicts, error) {
	v := &verdicts{
		comm: comm, requests: mpi.NewRequests[bool](comm), in: mpi.Alloc(verdictSize), out: mpi.Alloc(verdictSize),
		hurry: make(chan struct{}), done: make(chan error, 1),
	}
	comm.Library.Lock()
	defer comm.Library.Unlock()
	if _, err := v.requests.Receive(v.in, mpi.AnyRank, 0, true); err != nil {
		return nil, err
	}
	go func() { v.done <- v.poll(failed) }()
	return v, nil
}

func (v *verdicts) poll(failed func(*LostError)) error {
	for left, turn := 2, 0; left > 0; {
		select {
		case <-time.After(verdictPeriod):
		case <-v.hurry:
			mpi.Pause(turn)
			turn++
		}
		v.comm.Library.Lock()
		completed, err := v.requests.Test()
		v.comm.Library.Unlock()
		if err != nil {
			return err
		}
		left -= len(completed)
		var failure *LostError
		if slices.Contains(completed, true) && json.Unmarshal(v.in, &failure) == nil && failure != nil {
			failed(failure)
		}
	}
	return nil
}

// send gives this rank's verdict: nil if its Run went well.
func (v *verdicts) send(failure *LostError) error {
	if failure != nil {
		failure = &LostError{Rank: failure.Rank, Reason: failure.Reason[:min(len(failure.Reason), maxReason)]}
	}
	text, _ := json.Marshal(failure) // only a string and a number
	copy(v.out, append(text, bytes.Repeat([]byte(" "), verdictSize-len(text))...))
	v.comm.Library.Lock()
	defer v.comm.Library.Unlock()
	_, err := v.requests.Send(v.out, (v.comm.Rank+1)%v.comm.Size, 0, false)
	return err
}

// close follows every rank's send.
func (v *verdicts) close() error {
	close(v.hurry)
	if err := <-v.done; err != nil {
		return err
	}
	v.requests.Close()
	mpi.Free(v.in)
	mpi.Free(v.out)
	return nil
}
