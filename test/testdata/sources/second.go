//go:build second

package main

import "context"

type point struct{ Y, X int32 }

type stamp struct {
	uses int
	text string
}

type node struct {
	extra int
	got   []int32
}

// Added sorts before the other handlers, so it moves all of them.
func (n *node) Added(context.Context, int) error { return nil }
