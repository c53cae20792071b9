package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const libraryName = "libtutti.so"

func preloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preload -- PROGRAM [ARG...]",
		Short: "Run an unchanged MPI program on tutti's collectives",
		Long: `Preload becomes PROGRAM, with ` + libraryName + ` added to LD_PRELOAD. It looks for the
library beside this command, then in ../lib. Give it to the launcher, so that
every rank has the library.`,
		Example: "  mpirun -n 4 tutti preload -- lmp -in in.melt",
		RunE:    func(_ *cobra.Command, args []string) error { return preload(args) },
	}
	cmd.Flags().SetInterspersed(false) // what follows PROGRAM is the program's
	return cmd
}

// preload returns only if the command cannot be started.
func preload(command []string) error {
	if runtime.GOOS != "linux" {
		return errors.New("preload needs Linux")
	}
	if len(command) == 0 {
		return errors.New("no program to run; usage: tutti preload -- PROGRAM [ARG...]")
	}
	library, err := findLibrary()
	if err != nil {
		return err
	}
	if strings.ContainsAny(library, " :") {
		return fmt.Errorf("LD_PRELOAD cannot name %q, which has a space or a colon: move it, with this command", library)
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	// What is already preloaded stays first, as sanitizers require.
	if err := os.Setenv("LD_PRELOAD", strings.TrimPrefix(os.Getenv("LD_PRELOAD")+":"+library, ":")); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", program, syscall.Exec(program, command, os.Environ()))
}

func findLibrary() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	beside := filepath.Join(filepath.Dir(self), libraryName)
	for _, path := range []string{beside, filepath.Join(filepath.Dir(self), "..", "lib", libraryName)} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is missing. Build it in a checkout of tutti, with a C compiler:\n"+
		"  go build -buildmode=c-shared -o %q ./cmd/libtutti", libraryName, beside)
}
