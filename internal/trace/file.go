package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A span waits to be written for some times as long as the last flush took, within bounds.
const (
	pausePerFlush               = 8
	shortestPause, longestPause = 2 * time.Millisecond, 100 * time.Millisecond
)

// File is a trace on disk. It is brought up to date as its ranks go, and is whole after each
// write, so a job that is killed leaves its trace without any signal having been caught.
type File struct {
	due  atomic.Bool  // a flush is
	took atomic.Int64 // by the last one, in nanoseconds

	mu        sync.Mutex
	file      *os.File
	recorders []*Recorder
	// The events lie from first to settled. What follows them, up to length, is rewritten.
	first, settled, length int64
	stopped                bool
	err                    error
}

// Create starts a trace whose first rank is the given one.
func Create(path string, rank int) (*File, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		_ = os.Remove(path) // another Run may still write to it; if it stays, it is truncated
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return start(file, rank)
}

// CreateUnnamed is Create for a trace that is only wanted for its Events.
func CreateUnnamed(rank int) (*File, error) {
	file, err := os.CreateTemp("", "tutti-trace")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return start(file, rank)
}

func start(file *os.File, rank int) (*File, error) {
	f := &File{file: file}
	f.write(fmt.Appendf(nil, `{"displayTimeUnit":"ns","traceEvents":[`+"\n"+
		`{"name":"process_sort_index","ph":"M","pid":%d,"args":{"sort_index":%[1]d}}`+"\n", rank), nil)
	if f.first = f.settled; f.err != nil {
		return nil, f.Close()
	}
	return f, nil
}

// Recorder adds a rank.
func (f *File) Recorder(rank int) *Recorder {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := &Recorder{file: f, rank: rank, numbers: map[end]int{}}
	f.recorders = append(f.recorders, r)
	return r
}

// touch sees to it that a flush follows.
func (f *File) touch() {
	if !f.due.Load() && f.due.CompareAndSwap(false, true) {
		time.AfterFunc(min(max(pausePerFlush*time.Duration(f.took.Load()), shortestPause), longestPause), func() { f.flush(false) })
	}
}

func (f *File) flush(last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return
	}
	f.stopped = last
	f.due.Store(last)
	began := time.Now()
	var settled, unsettled events
	for _, r := range f.recorders {
		if last {
			r.drain(&settled, &settled)
		} else {
			r.drain(&settled, &unsettled)
		}
	}
	f.write(settled.Bytes(), unsettled.Bytes())
	f.took.Store(int64(time.Since(began)))
}

// write adds to the settled text, and replaces the rest.
func (f *File) write(settled, unsettled []byte) {
	text := bytes.Join([][]byte{settled, unsettled, []byte("]}\n")}, nil)
	text = append(text, bytes.Repeat([]byte{' '}, max(int(f.length-f.settled)-len(text), 0))...)
	_, err := f.file.WriteAt(text, f.settled)
	f.err = cmp.Or(f.err, err)
	f.settled, f.length = f.settled+int64(len(settled)), f.settled+int64(len(text))
}

// Events stops the recording, and returns text that another file's Write takes.
func (f *File) Events() (io.Reader, error) {
	f.flush(true)
	return io.NewSectionReader(f.file, f.first, f.settled-f.first), f.err
}

// Write adds the next part of another file's Events.
func (f *File) Write(text []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.write(text, nil)
	return len(text), f.err
}

// Close writes what is left. Spans that are still open appear without an end.
func (f *File) Close() error {
	f.flush(true)
	return errors.Join(f.err, f.file.Close())
}
