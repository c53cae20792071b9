package gpu

import (
	"fmt"
	"os"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/nccl"
)

// Only this file knows whose GPUs these are. All else works through package accel.

func loadDriver() (accel.Driver, error) { return cuda.Load() }

// loadLibrary also reports whether the program has named the file.
func loadLibrary() (library accel.Library, named bool, err error) {
	library, err = nccl.Load()
	return library, os.Getenv(nccl.Variable) != "", err
}

// libraryHost is what the library takes for the host's name, if the program has set that.
func libraryHost() string { return os.Getenv(nccl.HostVariable) }

// Describe returns a line each on the driver, the GPUs and NCCL, or on why they
// cannot be used.
func Describe() []string {
	driver, err := loadDriver()
	if err != nil {
		return []string{err.Error()}
	}
	lines := []string{"driver for " + driver.Version()}
	for i, info := range driver.Devices() {
		lines = append(lines, fmt.Sprintf("GPU %d: %s, %d GiB", i, info.Name, info.Memory>>30))
	}
	library, _, err := loadLibrary()
	if err != nil {
		return append(lines, "distinct GPUs will go through the host: "+err.Error())
	}
	return append(lines, "NCCL "+library.Version())
}
