package main

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func answering(answer float64, name string, order *string) contender {
	return func(context.Context, *runtime.Comm) (func() float64, error) {
		*order += name
		return func() float64 { return answer }, nil
	}
}

func TestContendersTakeTurnsAndMustAgree(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		var order string
		got, err := program{tutti: answering(1, "t", &order), mpi: answering(1, "m", &order)}.race(ctx, world, 3)
		assert.Equal(t, "tmmttmmt", order)
		assert.Len(t, got.mpi, 3)

		_, differs := program{tutti: answering(1, "t", &order), mpi: answering(2, "m", &order)}.race(ctx, world, 3)
		assert.EqualError(t, differs, "the answer is 1 with tutti and 2 with MPI")
		return err
	})
}

func TestRatiosPairRoundsAndExcuseTheCallsFromGo(t *testing.T) {
	ratios := times{tutti: []float64{1, 4}, mpi: []float64{4, 5}}.ratios(1)
	assert.Equal(t, []float64{1, 3}, ratios)
	assert.Equal(t, 2.0, median(ratios))
}

func TestItNeedsAnMPILauncher(t *testing.T) {
	err := ranktest.Try(t, 2, func(ctx context.Context, world *runtime.Comm) error { return report(ctx, world, 1, io.Discard) })
	assert.ErrorContains(t, err, "run this under mpirun or srun")
}
