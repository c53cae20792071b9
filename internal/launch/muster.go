package launch

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tutti/tutti/internal/launch/control"
)

// Muster waits until the function of every rank has returned, since an MPI launcher
// kills the rest when one process exits. It returns a *LostError unless the Run went
// well on all. It gives up once the grace is over, or a rank of a job on one machine
// has died. Meanwhile it calls progress, for the frames that others still wait for.
//
// Under tutti run it does not wait: that launcher lets every rank take its time.
func (j *Job) Muster(progress func()) error {
	verdict := j.watch.ownVerdict()
	if j.comm != nil {
		var err error
		if verdict, err = j.gatherVerdicts(verdict, progress); err != nil {
			j.Fail(j.Rank, err) // unless the job has failed already
			return err
		}
	}
	if verdict.Outcome == control.Well {
		return nil
	}
	lost := &LostError{Rank: verdict.Culprit, Reason: fmt.Sprintf("rank %d failed", verdict.Culprit), Shutdown: verdict.Outcome == control.Shutdown}
	if !lost.Shutdown && !j.inSuite {
		j.watch.convict(lost)
	}
	return lost
}

func (j *Job) gatherVerdicts(own control.Verdict, progress func()) (control.Verdict, error) {
	ctx, done := j.watch.attendMuster()
	defer done()
	if j.comm.Library.Finalized() {
		return j.watch.gatherOverLinks(ctx, own, j.Size)
	}
	block := binary.LittleEndian.AppendUint32([]byte{byte(own.Outcome)}, uint32(int32(own.Culprit)))
	all, err := j.comm.AllgatherWhile(ctx, block, progress)
	if err != nil {
		return own, err
	}
	verdicts := make([]control.Verdict, 0, j.Size)
	for b := range slices.Chunk(all, len(block)) {
		verdicts = append(verdicts, control.Verdict{Outcome: control.Outcome(b[0]), Culprit: int(int32(binary.LittleEndian.Uint32(b[1:])))})
	}
	return control.Combine(verdicts), nil
}

func (w *watch) ownVerdict() control.Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.verdict
}

// attendMuster returns a context that ends when the rank is to wait no longer.
func (w *watch) attendMuster() (ctx context.Context, done func()) {
	set := func(waiting bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiting, w.saving = waiting, false
	}
	set(true)
	return w.patience, func() { set(false) }
}

// gatherOverLinks serves a Run after MPI has been finalised. Its ranks share a host,
// so rank 0 leads them all.
func (w *watch) gatherOverLinks(ctx context.Context, own control.Verdict, size int) (control.Verdict, error) {
	w.mu.Lock()
	if w.rank == 0 {
		w.expected = size
		w.count(w.rank, own)
	} else {
		w.tell(control.Message{Kind: control.Returned, Verdict: own})
	}
	w.mu.Unlock()
	select {
	case verdict := <-w.mustered:
		return verdict, nil
	case <-ctx.Done():
		return own, context.Cause(ctx)
	}
}

// count is the leader's part in gatherOverLinks. It is called with mu held.
func (w *watch) count(rank int, verdict control.Verdict) {
	if w.returned[rank] = verdict; len(w.returned) != w.expected {
		return
	}
	verdicts := make([]control.Verdict, w.expected)
	for rank := range verdicts {
		verdicts[rank] = w.returned[rank]
	}
	clear(w.returned)
	verdict = control.Combine(verdicts)
	w.tell(control.Message{Kind: control.Mustered, Verdict: verdict})
	w.mustered <- verdict
}
