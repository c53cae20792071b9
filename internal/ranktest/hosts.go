package ranktest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/pretend"
)

// RunOnHosts is Run with rank i on the pretend host hosts[i].
func RunOnHosts(t testing.TB, hosts []int, main Main) {
	t.Helper()
	require.NoError(t, TryOnHosts(t, hosts, main), "on hosts %v", hosts)
}

// TryOnHosts is to RunOnHosts as Try is to Run.
func TryOnHosts(t testing.TB, hosts []int, main Main) error {
	return try(pretend.On(t.Context(), pretend.Cluster{Hosts: hosts}), t, len(hosts), main)
}
