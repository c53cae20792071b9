// Command libtutti is a library that runs the collectives of unchanged MPI programs on tutti:
//
//	go build -buildmode=c-shared -o libtutti.so ./cmd/libtutti
//	mpirun -n 4 env LD_PRELOAD=$PWD/libtutti.so ./any-mpi-program
//
// It needs Linux and cgo. Its C files hold MPI's symbols, and look each call up in tables that
// Go fills, so that one which goes to MPI never enters Go. docs/preload.md is the manual.
package main

func main() {}
