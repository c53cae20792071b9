//go:build linux

package main

import (
	"fmt"

	"github.com/tutti/tutti/internal/oracle"
)

// mix returns bits that differ with each argument.
func mix(rank, i int) uint64 {
	x := uint64(rank+1)*0x9e3779b97f4a7c15 + uint64(i)*0xbf58476d1ce4e5b9
	x = (x ^ x>>31) * 0x94d049bb133111eb
	return x ^ x>>29
}

// integer and float are inputs by rank and element. The floats span enough
// magnitudes for any other order of addition to round differently.
func integer(rank, i int) int64 { return int64(mix(rank, i)) }

func float(rank, i int) float32 {
	x := mix(rank, i)
	return float32(int32(x)) / float32(uint64(1)<<(x>>60))
}

// vector returns f(0) to f(n-1).
func vector[T any](n int, f func(i int) T) []T {
	v := make([]T, n)
	for i := range v {
		v[i] = f(i)
	}
	return v
}

// input returns n elements of one rank's input.
func input[T any](element func(rank, i int) T, rank, n int) []T {
	return vector(n, func(i int) T { return element(rank, i) })
}

// reduced returns n elements reduced over the ranks whose hosts are given.
func reduced[T any](hosts []int, n int, element func(rank, i int) T, combine func(left, right T) T) []T {
	return oracle.Reduce(vector(len(hosts), func(rank int) []T { return input(element, rank, n) }), hosts, combine)
}

// flat stands for the hosts of ranks that all share one.
func flat(ranks int) []int { return make([]int, ranks) }

func add[T int64 | float32](a, b T) T { return a + b }

// affine maps compose in an order that matters.
type affine struct{ scale, shift uint32 }

func someAffine(rank, i int) affine {
	x := mix(rank, i)
	return affine{uint32(x) | 1, uint32(x >> 32)}
}

func compose(f, g affine) affine { return affine{f.scale * g.scale, f.shift*g.scale + g.shift} }

// expect returns the error of a call, or else how its result is wrong.
func expect[T comparable](call string, err error, got, want []T) error {
	if err != nil {
		return err
	}
	if len(got) != len(want) {
		return fmt.Errorf("WRONG: %s gave %d elements, want %d", call, len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("WRONG: %s gave %v at %d of %d, want %v", call, got[i], i, len(want), want[i])
		}
	}
	return nil
}
