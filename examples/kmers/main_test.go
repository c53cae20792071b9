package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestAnyNumberOfRanksCountsAsOneMapDoes(t *testing.T) {
	s, err := newSample(2000, 300, 21)
	require.NoError(t, err)
	counts := map[string]int{}
	for i := range s.reads {
		for at := range readLength - s.k + 1 {
			counts[s.read(i)[at:at+s.k]]++
		}
	}
	want := fmt.Sprintf("%d distinct among 24000\n", len(counts))
	for i := range 3 {
		want += fmt.Sprintln(s.read(i)[:s.k], counts[s.read(i)[:s.k]])
	}
	for _, ranks := range []int{1, 2, 7} {
		var out strings.Builder
		ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error { return run(ctx, world, s, &out) })
		require.Equal(t, want, out.String())
	}
}
