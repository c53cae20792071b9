//go:build !race

package shm

const fetchesAhead = true
