// Package spawn is the launcher behind tutti run: it starts the ranks of a job
// on this machine and sees them to their end.
package spawn

import "os"

// MaxRanks is the largest job that Run starts.
const MaxRanks = 1024

// Config describes a job.
type Config struct {
	Ranks int
	// Command is the program and its arguments.
	Command []string
	// Tag starts each line of output with its rank's number.
	Tag bool
	// Bind gives each rank its own share of the cores, if there are enough.
	Bind bool
	// Stdin goes to rank 0. The other ranks read nothing.
	Stdin, Stdout, Stderr *os.File
}
