// Package suite says which set of tests runs. It imports nothing of the library, so
// that any package's tests can ask.
package suite

import (
	"os"
	"strconv"
	"testing"
)

// Long reports whether TUTTI_TEST_LONG=1 asks for every launcher, size and seed, instead
// of a representative of each behaviour. The flag -short overrides it.
func Long() bool {
	long, _ := strconv.ParseBool(os.Getenv("TUTTI_TEST_LONG"))
	return long && !testing.Short()
}

// Pick returns long in the long set, and otherwise quick.
func Pick[T any](long, quick T) T {
	if Long() {
		return long
	}
	return quick
}

// OnlyLong skips a test that has no quick form.
func OnlyLong(t testing.TB) {
	t.Helper()
	if !Long() {
		t.Skip("runs with TUTTI_TEST_LONG=1")
	}
}
