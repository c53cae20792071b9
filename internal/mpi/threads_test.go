package mpi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLevelToRequest(t *testing.T) {
	const single, serialized, multiple = 0, 2, 3
	for _, c := range []struct {
		version, layers string
		device, single  bool
		want            int32
	}{
		{"Open MPI 3.1.6", "", true, false, multiple},
		{"Open MPI 4.1.6", "", true, false, multiple},
		{"Open MPI 4.1.5rc2", "", true, false, multiple},
		{"Open MPI 4.1.7", "", true, false, serialized},
		{"Open MPI 5.0.3", "", true, false, multiple},
		{"Open MPI 5.0.4", "", true, false, serialized},
		{"Open MPI 5.0.11", "ucx", true, false, serialized},
		{"MPICH 4.0.2", "ucx", true, false, serialized},
		{"Open MPI 4.1.4", "", false, false, serialized},
		{"Open MPI 4.1.4", "ob1,ucx", false, false, multiple},
		{"Open MPI 4.1.4", "ob1", true, false, serialized},
		{"Open MPI 4.1.4", "^cm,ucx", true, false, serialized},
		{"Open MPI 4.1.4", "^cm", true, false, multiple},
		{"Open MPI 4.1.4", "ucx", false, true, single},
		{"Open MPI 4.1.4", "ucx", true, true, multiple},
	} {
		l := &Library{Version: c.version, constants: constantsOf[OpenMPI]}
		assert.Equal(t, c.want, l.levelToRequest(c.layers, c.device, c.single), "%+v", c)
	}
}
