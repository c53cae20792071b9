//go:build rdma

package test

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestRDMA checks that no transfer uses pages that a registration cache has
// remembered and Go has since returned. It boots an emulated machine, so it runs
// only with -tags rdma.
func TestRDMA(t *testing.T) {
	const (
		size       = 3 // with fewer, flow control keeps bursts small
		limit      = 5 * time.Minute
		packetSize = 4096 // the most that RoCE carries
	)
	need(t, "the emulated machine, which scripts/install-mpi.sh installs", script("rdma.sh"), "--installed")
	cases := []string{"runs", "bursts", "slices"}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, script("rdma.sh"), append([]string{"-n", strconv.Itoa(size), ranks, "rdma"}, cases...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it stops the machine
	cmd.WaitDelay = failureLimit
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	require.NoError(t, err)
	for rank := range size {
		assert.Contains(t, string(out), fmt.Sprintf("ok %d of %d\n", rank, size))
	}
	for _, name := range cases {
		match := regexp.MustCompile(name + `: (\d+) bytes in (\d+) packets`).FindStringSubmatch(string(out))
		require.NotNil(t, match, name)
		bytes, packets := number(t, match[1]), number(t, match[2])
		assert.Positive(t, bytes, name)
		assert.GreaterOrEqual(t, packets*packetSize, bytes, "%s: data went around the device", name)
	}
}
