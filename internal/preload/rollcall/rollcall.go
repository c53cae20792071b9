// Package rollcall finds out whether every rank of a job has the library, with no call that a
// rank without it would have to answer.
//
// Ranks form a binary tree. Each asks the launcher only about its neighbours, and talks to those
// that have signed in. Any part of the tree that is not the whole has a neighbour that has not,
// so all parts come to the same answer.
package rollcall

import (
	"errors"

	"github.com/tutti/tutti/internal/mpi"
)

// Complete reports whether all ranks have signed in. Those that have must all call it, before the
// program can receive anything.
func Complete(post mpi.Messenger, rank, size int, signedIn func(rank int) bool) (complete bool, err error) {
	complete = true
	present := func(neighbours ...int) (found []mpi.Address) {
		for _, n := range neighbours {
			switch {
			case n < 0 || n >= size:
			case signedIn(n):
				found = append(found, mpi.Address{Rank: int32(n)})
			default:
				complete = false
			}
		}
		return found
	}
	parent, children := present((rank+1)/2-1), present(2*rank+1, 2*rank+2)

	word := mpi.Alloc(1)
	defer mpi.Free(word)
	hear := func(ranks []mpi.Address) {
		for _, from := range ranks {
			err = errors.Join(err, post.Recv(word, from))
			complete = complete && word[0] == 1
		}
	}
	tell := func(ranks []mpi.Address) {
		word[0] = 0
		if complete {
			word[0] = 1
		}
		for _, to := range ranks {
			request, failure := post.Send(word, to)
			if failure == nil {
				failure = post.Wait(request)
			}
			err = errors.Join(err, failure)
		}
	}
	hear(children)
	tell(parent)
	hear(parent)
	tell(children)
	return complete, err
}
