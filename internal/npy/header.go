// Package npy reads and writes the header of NumPy's .npy files, for arrays of numbers.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

const (
	magic = "\x93NUMPY"
	// alignment is that of the data, as NumPy writes it.
	alignment = 64
	// maxHeader is the most that format 1.0 holds. Only records need more.
	maxHeader = 1<<16 - 1
)

// Header describes the array that follows it.
type Header struct {
	Type Type
	// Fortran says that the first index counts fastest.
	Fortran bool
	Shape   []int
}

// Encode returns the header in format 1.0.
func (h Header) Encode() []byte {
	order := "False"
	if h.Fortran {
		order = "True"
	}
	var shape []string
	for _, extent := range h.Shape {
		shape = append(shape, strconv.Itoa(extent))
	}
	tuple := strings.Join(shape, ", ")
	if len(shape) == 1 {
		tuple += ","
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }", h.Type.descr(), order, tuple)
	prefix := []byte(magic + "\x01\x00")
	text += strings.Repeat(" ", -(len(prefix)+2+len(text)+1)&(alignment-1)) + "\n"
	return append(binary.LittleEndian.AppendUint16(prefix, uint16(len(text))), text...)
}

// Read reads a header of format 1.0, 2.0 or 3.0, and returns its length in bytes.
func Read(r io.Reader) (h Header, length int, err error) {
	take := func(n int) []byte {
		b := make([]byte, n)
		if err == nil {
			var got int
			got, err = io.ReadFull(r, b)
			length += got
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("it is truncated: its length is %d bytes, which is less than a .npy header", length)
		}
		return b
	}
	start := string(take(len(magic)))
	switch {
	case strings.HasPrefix(start, "PK"):
		return h, 0, errors.New("it is a zip archive, such as .npz, and not a .npy file")
	case start[:length] != magic[:length]:
		return h, 0, errors.New("it is not a .npy file")
	}
	var size uint32
	switch version := take(2); string(version) {
	case "\x01\x00":
		size = uint32(binary.LittleEndian.Uint16(take(2)))
	case "\x02\x00", "\x03\x00":
		size = binary.LittleEndian.Uint32(take(4))
	default:
		if err == nil {
			err = fmt.Errorf("its format is version %d.%d, and only 1.0, 2.0 and 3.0 are known", version[0], version[1])
		}
	}
	if size > maxHeader {
		return h, 0, fmt.Errorf("its header has %d bytes: the limit is %d", size, maxHeader)
	}
	text := take(int(size))
	if err != nil {
		return h, 0, err
	}
	h, err = parse(string(text))
	return h, length, err
}

// entry matches the next entry of a Python dictionary, whose value is a string, a truth
// value or a tuple of integers. Python 2 wrote an L after those.
var entry = regexp.MustCompile(`^\s*['"](\w+)['"]\s*:\s*(?:['"]([^'"]*)['"]|(True|False)|(\([\dL,\s]*\)))\s*(?:,|$)`)

var records = regexp.MustCompile(`['"]descr['"]\s*:\s*\[`)

func parse(text string) (h Header, err error) {
	text = strings.TrimSpace(text)
	if records.MatchString(text) {
		return h, errors.New("its element type is a record, and not a number")
	}
	malformed := fmt.Errorf("its header is malformed: %.200q", text)
	rest, opens := strings.CutPrefix(text, "{")
	rest, closes := strings.CutSuffix(rest, "}")
	seen := map[string]bool{}
	for strings.TrimSpace(rest) != "" {
		m := entry.FindStringSubmatch(rest)
		if m == nil {
			return h, malformed
		}
		switch key, descr, truth, tuple := m[1], m[2], m[3], m[4]; {
		case key == "descr" && descr != "":
			h.Type, err = parseType(descr)
		case key == "fortran_order" && truth != "":
			h.Fortran = truth == "True"
		case key == "shape" && tuple != "":
			h.Shape, err = parseShape(tuple)
		default:
			err = malformed
		}
		if err != nil {
			return h, err
		}
		seen[m[1]], rest = true, rest[len(m[0]):]
	}
	if !opens || !closes || len(seen) != 3 {
		return h, malformed
	}
	return h, nil
}

func parseShape(tuple string) (shape []int, err error) {
	list := strings.TrimSpace(tuple[1 : len(tuple)-1])
	if list == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(strings.TrimSuffix(list, ","), ",") {
		extent, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(field), "L"))
		if err != nil {
			return nil, fmt.Errorf("its shape is malformed: %.200q", tuple)
		}
		shape = append(shape, extent)
	}
	return shape, nil
}
