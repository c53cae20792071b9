package inproc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/transport/inproc"
	"github.com/tutti/tutti/internal/transport/transporttest"
)

func TestConformance(t *testing.T) {
	for _, size := range []int{2, 5} {
		results := make(chan error)
		for rank, endpoint := range inproc.New(size) {
			go func() { results <- transporttest.Run(endpoint, rank, size) }()
		}
		for range size {
			require.NoError(t, <-results)
		}
	}
}
