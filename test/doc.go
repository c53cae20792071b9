// Package test holds the tests that start real processes: under tutti run, under
// each MPI library, on several hosts and under Slurm. Their ranks run the
// program in the folder ranks.
//
// A test skips where its launcher is not installed, or where it needs root, unless
// CI=true. scripts/install-mpi.sh installs them all.
package test
