package mpi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The binding runs against five libraries in test/.

func TestShortVersion(t *testing.T) {
	for text, want := range map[string]string{
		"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4": "Open MPI 4.1.4",
		"MPICH Version:\t4.0.2\nMPICH Release date:\tThu":        "MPICH 4.0.2",
		"Intel(R) MPI Library 2021.17 for Linux* OS\n":           "Intel MPI 2021.17",
	} {
		assert.Equal(t, want, shortVersion(text))
	}
}

func TestLoadFails(t *testing.T) {
	_, err := Load("/no/such/libmpi.so")
	require.Error(t, err)
	assert.Nil(t, Linked())
	assert.Nil(t, Active())
}
