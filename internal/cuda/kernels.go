package cuda

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"io"
	"strings"
	"sync"
)

//go:generate ./generate.sh

//go:embed kernels.ptx.gz
var compressed []byte

const entryMark = ".visible .entry "

// sources returns the text before the first kernel, and each kernel's by name.
var sources = sync.OnceValues(func() (string, map[string]string) {
	var text []byte
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		text, err = io.ReadAll(reader)
	}
	if err != nil {
		panic("tutti: the embedded GPU kernels are damaged: " + err.Error())
	}
	parts, entries := strings.Split(string(text), entryMark), map[string]string{}
	for _, entry := range parts[1:] {
		name, _, _ := strings.Cut(entry, "(")
		entries[name] = entry
	}
	return parts[0], entries
})

// Source returns the PTX of one kernel, since compiling all of them would take seconds.
func Source(kernel string) string {
	header, entries := sources()
	return header + entryMark + entries[kernel]
}

func (*driver) Source(kernel string) string { return Source(kernel) }
