//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// pollInput waits in poll for a line of input, and then in poll and select for something else.
func pollInput([]string) error {
	fmt.Println("ready")
	for input := []unix.PollFd{{Fd: 0, Events: unix.POLLIN}}; input[0].Revents == 0; {
		if _, err := unix.Poll(input, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	var line string
	var other [2]int
	if _, err := fmt.Scanln(&line); err != nil {
		return err
	}
	fmt.Println("rank got", line)
	if err := unix.Pipe(other[:]); err != nil {
		return err
	}
	const wait = 200 * time.Millisecond
	var set unix.FdSet
	set.Set(other[0])
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(other[0]), Events: unix.POLLIN}}, int(wait.Milliseconds()))
	_, _ = unix.Select(other[0]+1, &set, nil, nil, new(unix.NsecToTimeval(wait.Nanoseconds())))
	return nil
}
