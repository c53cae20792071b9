package main

import (
	"context"
	"fmt"

	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// streamed is how many messages each rank sends, in turn to itself and to the other.
const streamed = 10_000_000

type sink struct{ sum uint64 }

func (s *sink) Word(_ context.Context, word uint64) error { s.sum += word; return nil }
func (s *sink) Text(_ context.Context, text string) error { s.sum += uint64(len(text)); return nil }

func (s *sink) Words(_ context.Context, words []uint64) error {
	for _, word := range words {
		s.sum += word
	}
	return nil
}

func (s *sink) Echo(_ context.Context, word uint64) (uint64, error) { s.sum++; return word, nil }

func streams(ctx context.Context, c *runtime.Comm) ([]contender, error) {
	s := new(sink)
	p, err := objgroup.New(ctx, c, "sinks", s)
	words, texts := objgroup.NewStream(p, (*sink).Word), objgroup.NewStream(p, (*sink).Text)
	by := func(name string, each uint64, send func(context.Context) error) contender {
		return contender{name: name, per: streamed, call: func() error {
			s.sum = 0
			if err := c.Epoch(ctx, send); err != nil || s.sum == each*streamed {
				return err
			}
			return fmt.Errorf("%s: the sum is %d, not %d", name, s.sum, each*streamed)
		}}
	}
	return []contender{
		by("uint64, batched by hand", 3, func(ctx context.Context) error { return byHand(ctx, p, false) }),
		by("uint64, by hand with Poll", 3, func(ctx context.Context) error { return byHand(ctx, p, true) }),
		by("uint64", 3, func(ctx context.Context) (err error) {
			for i := 0; i < streamed && err == nil; i++ {
				err = words.Send(ctx, i&1, 3)
			}
			return err
		}),
		by("21-byte string", 21, func(ctx context.Context) (err error) {
			for i := 0; i < streamed && err == nil; i++ {
				err = texts.Send(ctx, i&1, "ACGTACGTACGTACGTACGTA")
			}
			return err
		}),
	}, err
}

func byHand(ctx context.Context, p objgroup.Proxy[sink], polls bool) (err error) {
	var batches [2][]uint64
	for i := 0; i < streamed && err == nil; i++ {
		rank := i & 1
		if batches[rank] = append(batches[rank], 3); len(batches[rank]) == 4096 || i >= streamed-2 {
			err = objgroup.Send(ctx, p, rank, (*sink).Words, batches[rank])
			if batches[rank] = batches[rank][:0]; polls && err == nil {
				_, err = p.Comm().Poll(ctx)
			}
		}
	}
	return err
}

// calls go from rank 0 to rank 1, and back.
func calls(ctx context.Context, c *runtime.Comm) ([]contender, error) {
	s := new(sink)
	p, err := objgroup.New(ctx, c, "sinks", s)
	var handled uint64
	one := func() bool { return s.sum > handled }
	await := func() error {
		defer func() { handled++ }()
		return c.Until(ctx, one)
	}
	return []contender{{name: "two Sends", per: 1, call: func() error {
		if c.Rank() == 1 {
			if err := await(); err != nil {
				return err
			}
		}
		if err := objgroup.Send(ctx, p, 1-c.Rank(), (*sink).Word, 1); err != nil || c.Rank() == 1 {
			return err
		}
		return await()
	}}, {name: "Call", per: 1, call: func() error {
		if c.Rank() == 1 {
			return await()
		}
		_, err := objgroup.Call(ctx, p, 1, (*sink).Echo, 1)
		return err
	}}}, err
}
