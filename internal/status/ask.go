package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/launch/control"
)

// Ask returns the answers of the user's processes on this host, or of those with the given
// identifiers. A process that does not answer in time yields an error instead.
func Ask(pids []int, patience time.Duration) ([]Process, []error) {
	sockets, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return nil, []error{fmt.Errorf("status needs Linux: %w", err)}
	}
	names := map[string]int{}
	for _, match := range regexp.MustCompile(prefix()+`(\d+)/\w+`).FindAllStringSubmatch(string(sockets), -1) {
		if pid, _ := strconv.Atoi(match[1]); len(pids) == 0 || slices.Contains(pids, pid) {
			names[match[0]] = pid
		}
	}
	var (
		lock      sync.Mutex
		asking    sync.WaitGroup
		processes []Process
		errs      []error
	)
	for name, pid := range names {
		asking.Go(func() {
			p, err := ask(name, patience)
			lock.Lock()
			defer lock.Unlock()
			switch {
			case errors.Is(err, os.ErrDeadlineExceeded):
				errs = append(errs, fmt.Errorf("process %d has not answered in %v: it may be stopped, or in an op that does not return", pid, patience))
			case err != nil:
				errs = append(errs, fmt.Errorf("process %d: %w", pid, err))
			default:
				processes = append(processes, p)
			}
		})
	}
	asking.Wait()
	return processes, errs
}

func ask(name string, patience time.Duration) (p Process, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
	if err != nil {
		return p, err
	}
	defer conn.Close()
	if err := errors.Join(control.CheckUser(conn), conn.SetDeadline(time.Now().Add(patience))); err != nil {
		return p, err
	}
	if err := json.NewDecoder(conn).Decode(&p); err != nil {
		return p, err
	}
	if p.Version != version || slices.ContainsFunc(p.Ranks, func(r Rank) bool { return r.Report == nil }) {
		return p, errors.New("it was built with another version of tutti")
	}
	return p, nil
}
