//go:build amd64 || arm64

package ccall_test

import (
	"runtime"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ccall"
)

var frame ccall.Frame

func TestACallPassesSevenArgumentsAndAnInt(t *testing.T) {
	var got [7]uintptr
	frame.Function = purego.NewCallback(func(a, b, c, d, e, f, g uintptr) int32 {
		got = [7]uintptr{a, b, c, d, e, f, g}
		return -5
	})
	frame.Arguments = [7]uintptr{1, 2 << 40, 3, 4, 5, 6, 7 << 50}
	require.EqualValues(t, -5, frame.Call())
	require.Equal(t, frame.Arguments, got)
}

func TestThreadsDiffer(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, other := ccall.Thread(), make(chan uintptr)
	go func() { other <- ccall.Thread() }()
	require.NotEqual(t, own, <-other)
	require.Equal(t, own, ccall.Thread())
	require.NotZero(t, own)
}

func TestCallsAreRetriedAndChainedUntilOneFails(t *testing.T) {
	var calls []uintptr
	flag := new(int32)
	record := purego.NewCallback(func(name, raiseAt, result uintptr) int32 {
		if calls = append(calls, name); uintptr(len(calls)) == raiseAt {
			*flag = 1
		}
		return int32(result)
	})
	unreached := &ccall.Frame{Function: record, Arguments: [7]uintptr{4}}
	failing := &ccall.Frame{Function: record, Arguments: [7]uintptr{3, 0, 7}, Retries: 9, Until: new(int32), Then: unreached}
	raising := &ccall.Frame{Function: record, Arguments: [7]uintptr{2, 5}, Retries: 9, Until: flag, Then: failing}
	frame = ccall.Frame{Function: record, Arguments: [7]uintptr{1}, Retries: 2, Until: flag, Then: raising}
	require.EqualValues(t, 7, frame.Call())
	require.Equal(t, []uintptr{1, 1, 1, 2, 2, 3}, calls)
}
