//go:build amd64 || arm64

package nccl

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/accel"
)

// stubSource answers as a non-blocking NCCL does, and takes SIGSEGV as a network plugin may. As in
// older releases, a call occupies the thread until its communicator is used again.
const stubSource = `#include <signal.h>
#include <stddef.h>
#include <unistd.h>
typedef struct { char bytes[128]; } ID;
typedef struct { size_t size; unsigned magic, version; int blocking; } Config;
static int polls, occupied;
static void die(int signal) { _exit(99); }
int ncclGetVersion(int* v) { *v = VERSION; signal(SIGSEGV, die); return 0; }
const char* ncclGetErrorString(int code) { return code == 4 ? "invalid argument" : "invalid usage"; }
const char* ncclGetLastError(void* comm) { return ""; }
int ncclCommInitRankConfig(void** comm, int size, ID id, int rank, Config* c) {
	if (occupied) return 5;
	polls = 2, occupied = 1;
	return c->size == 48 && c->magic == 0xcafebeef && !c->blocking && size == 3 && rank == 2 && id.bytes[127] == 9 ? 7 : 4;
}
int ncclCommGetAsyncError(void* comm, int* state) {
	if (polls == 1) signal(SIGSEGV, die);
	*state = polls-- > 0 ? 7 : 0;
	return 0;
}
int ncclCommCount(void* comm, int* count) { return occupied = 0; }
#define CALL(name) int nccl##name(void) { return occupied ? 5 : 7; }
CALL(GetUniqueId) CALL(CommAbort) CALL(CommFinalize) CALL(CommDestroy) CALL(AllReduce) CALL(Reduce) CALL(ReduceScatter)
CALL(Broadcast) CALL(AllGather) CALL(Recv) CALL(GroupStart) CALL(GroupEnd)
int ncclSend(void) { return occupied ? 5 : (occupied = 1, 0); }
`

func loadStub(t *testing.T, version string) (accel.Library, error) {
	cc := cmp.Or(os.Getenv("CC"), "cc") // a cross compiler, under qemu
	if _, err := exec.LookPath(cc); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	path := filepath.Join(t.TempDir(), "libnccl.so")
	compile := exec.Command(cc, "-shared", "-fPIC", "-DVERSION="+version, "-o", path, "-x", "c", "-")
	compile.Stdin = strings.NewReader(stubSource)
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Setenv(Variable, path)
	return load()
}

func requireGosHandlers(t *testing.T) {
	var missing *int
	require.Panics(t, func() { t.Log(*missing) })
}

func TestUnsoundReleasesAreRefused(t *testing.T) {
	_, err := loadStub(t, "21805")
	require.ErrorIs(t, err, accel.ErrUnsound)
	require.ErrorContains(t, err, "2.18.5")
	requireGosHandlers(t)
}

func TestCallsInProgressHaveNotFailed(t *testing.T) {
	library, err := loadStub(t, "21901")
	require.NoError(t, err)
	comm, err := library.Join(accel.ID{127: 9}, 2, 3, false)
	require.NoError(t, err)
	for _, want := range []bool{false, false, true} {
		ready, err := comm.Ready()
		require.NoError(t, err)
		require.Equal(t, want, ready)
	}
	requireGosHandlers(t)
	require.NoError(t, comm.Send(0, 1, 0, 0))
	ready, err := comm.Ready()
	require.NoError(t, err)
	require.True(t, ready)
	require.NoError(t, comm.Recv(0, 1, 0, 0), "the thread is free again")
	_, err = library.Join(accel.ID{}, 2, 3, false)
	require.ErrorContains(t, err, "ncclCommInitRankConfig: invalid argument")
}
