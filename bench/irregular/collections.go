package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// player is an object, and an element.
type player struct {
	Hits int
	Data []float64
}

func (p *player) Hit(context.Context, int64) error { p.Hits++; return nil }

// hops are between elements whose time is measured.
func hops(ctx context.Context, c *runtime.Comm) ([]contender, error) {
	own, other := new(player), 1-c.Rank()
	group, err := objgroup.New(ctx, c, "players", own)
	if err != nil {
		return nil, err
	}
	elements, err := collection.New(ctx, c, "players", map[int]*player{c.Rank(): own})
	seen := 0
	hit := func() bool { return own.Hits > seen }
	by := func(name string, send func() error) contender {
		return contender{name: name, per: 2, call: func() (err error) {
			if c.Rank() == 0 {
				err = send()
			}
			err = errors.Join(err, c.Until(ctx, hit))
			if seen++; c.Rank() == 0 || err != nil {
				return err
			}
			return send()
		}}
	}
	// In an epoch, each rank learns where the other's element is.
	err = errors.Join(err, c.Epoch(ctx, func(ctx context.Context) error { return collection.Send(ctx, elements, other, (*player).Hit, 0) }))
	seen = own.Hits
	return []contender{
		by("object group", func() error { return objgroup.Send(ctx, group, other, (*player).Hit, 0) }),
		by("element", func() error { return collection.Send(ctx, elements, other, (*player).Hit, 0) }),
	}, err
}

// migrations move 8 MiB there and back, in one element or in many.
func migrations(ctx context.Context, c *runtime.Comm) (all []contender, err error) {
	const length = 1 << 20
	buffer := make([]float64, length)
	by := func(name string, dst func() []float64) contender {
		return contender{name: name, per: 2, call: func() (err error) {
			for turn := 0; turn < 2 && err == nil; turn++ {
				if turn == c.Rank() {
					err = runtime.Send(ctx, c, 1-turn, 0, buffer)
				} else {
					buffer, _, err = runtime.RecvAppend(ctx, c, turn, 0, dst())
				}
			}
			return err
		}}
	}
	all = []contender{by("Send", func() []float64 { return buffer[:0] }), by("Send, into new memory", func() []float64 { return nil })}
	for _, count := range []int{1, 128} {
		local := map[int]*player{}
		for i := range count * (1 - c.Rank()) {
			local[i] = &player{Data: make([]float64, length/count)}
		}
		p, err := collection.New(ctx, c, "players", local)
		if err != nil {
			return nil, err
		}
		leave := func(ctx context.Context) (err error) {
			for i := range p.Local() {
				err = errors.Join(err, p.Migrate(ctx, i, 1-c.Rank()))
			}
			return err
		}
		all = append(all, contender{name: fmt.Sprint(count, " elements"), per: 2, call: func() error { return errors.Join(c.Epoch(ctx, leave), c.Epoch(ctx, leave)) }})
	}
	return all, nil
}
