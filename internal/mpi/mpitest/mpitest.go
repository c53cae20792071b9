// Package mpitest stands in for MPI's point-to-point calls, at their strictest: a send lasts
// until its receive, which reads the sender's memory.
package mpitest

import (
	"errors"
	"sync"

	"github.com/tutti/tutti/internal/mpi"
)

type message struct {
	data     []byte
	received chan struct{}
}

type post struct {
	rank  int32
	pairs *sync.Map // of chan message, by sender and receiver
	sent  []message
}

// Run calls f on a goroutine for each rank, and waits for them.
func Run(size int, f func(rank int, post mpi.Messenger)) {
	var ranks sync.WaitGroup
	var pairs sync.Map
	for rank := range size {
		ranks.Go(func() { f(rank, &post{rank: int32(rank), pairs: &pairs}) })
	}
	ranks.Wait()
}

func (p *post) between(from, to int32) chan message {
	const mostPending = 16
	queue, _ := p.pairs.LoadOrStore([2]int32{from, to}, make(chan message, mostPending))
	return queue.(chan message)
}

func (p *post) Send(data []byte, to mpi.Address) (mpi.Request, error) {
	m := message{data, make(chan struct{})}
	p.sent = append(p.sent, m)
	p.between(p.rank, to.Rank) <- m
	return mpi.Request(len(p.sent) - 1), nil
}

func (p *post) Recv(room []byte, from mpi.Address) error {
	m := <-p.between(from.Rank, p.rank)
	defer close(m.received)
	if copy(room, m.data) < len(m.data) {
		return errors.New("message truncated")
	}
	return nil
}

func (p *post) Wait(r mpi.Request) error {
	<-p.sent[r].received
	return nil
}
