// Package gpufake stands in for the CUDA driver and NCCL in tests, with host
// memory and goroutines. It is stricter than they are, to show up misuse, and it
// proves nothing about the real kernels, the bindings or speed.
package gpufake
