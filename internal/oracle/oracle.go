// Package oracle computes in plain Go what reductions must give, for tests and
// for the benchmark's checks.
package oracle

import "math/bits"

// Tree combines one value from each rank in the order that the library promises
// within a host: the first ranks in adjacent pairs until a power of two is left,
// and then neighbours, neighbours' results and so on.
func Tree[T any](values []T, combine func(left, right T) T) T {
	extra := len(values) - 1<<(bits.Len(uint(len(values)))-1)
	level := make([]T, 0, len(values))
	for i := range extra {
		level = append(level, combine(values[2*i], values[2*i+1]))
	}
	level = append(level, values[2*extra:]...)
	for ; len(level) > 1; level = level[:len(level)/2] {
		for i := range len(level) / 2 {
			level[i] = combine(level[2*i], level[2*i+1])
		}
	}
	return level[0]
}

// Reduce applies Tree to each element of the ranks' vectors: within each host,
// and then over the hosts. hosts numbers them from zero; nil means one.
func Reduce[T any](inputs [][]T, hosts []int, combine func(left, right T) T) []T {
	var byHost [][]int
	for rank := range inputs {
		host := 0
		if hosts != nil {
			host = hosts[rank]
		}
		if host == len(byHost) {
			byHost = append(byHost, nil)
		}
		byHost[host] = append(byHost[host], rank)
	}
	result, partials, values := make([]T, len(inputs[0])), make([]T, len(byHost)), make([]T, len(inputs))
	for i := range result {
		for host, ranks := range byHost {
			for j, rank := range ranks {
				values[j] = inputs[rank][i]
			}
			partials[host] = Tree(values[:len(ranks)], combine)
		}
		result[i] = Tree(partials, combine)
	}
	return result
}
