package cli

import (
	"fmt"

	"github.com/spf13/pflag"
)

// neutralFlags are the flags of nccl-tests whose feature tutti lacks. Scripts
// often spell out the value that turns one off, so that value is taken.
var neutralFlags = []struct {
	name, letter string
	off          int
	why          string // empty if every value is taken
}{
	{"parallel_init", "p", 0, ""},
	{"cudagraph", "G", 0, "tutti's calls cannot be captured in a CUDA graph"},
	{"report_cputime", "C", 0, "the times are those of whole calls"},
	{"local_register", "R", 0, "buffers are not registered; --via shared times those of runtime.Alloc"},
	{"run_cycles", "N", 1, "a sweep runs once, in several rounds at each size; -n or --time lengthens them"},
	{"timeout", "T", 0, "there is no time limit; an interrupt ends the sweep and keeps its results"},
	{"report_timestamps", "S", 0, "rows have no time stamps; --json records when the sweep began"},
	{"stream_null", "y", 0, "the stream cannot be chosen"},
	{"unalign", "u", 0, "buffers always start on a page"},
	{"memory", "M", 0, "the use of memory is not reported"},
	{"device_implementation", "D", 0, "there are no kernels on NCCL's device API"},
	{"device_cta_count", "V", 16, ""},
	{"cta_policy", "x", 0, "NCCL's communicators take its default policy"},
	{"per_iter_timing", "I", 0, "single iterations are not reported; --json and --csv hold the quartiles"},
}

func registerNeutral(set *pflag.FlagSet) {
	for _, f := range neutralFlags {
		set.IntP(f.name, f.letter, f.off, "")
		set.Lookup(f.name).Hidden = true
	}
}

func refuseUnneutral(set *pflag.FlagSet) error {
	for _, f := range neutralFlags {
		if value, _ := set.GetInt(f.name); value != f.off && f.why != "" {
			return fmt.Errorf("-%s (--%s) can only be %d: %s", f.letter, f.name, f.off, f.why)
		}
	}
	return nil
}
