package checkpoint

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
)

// A part's file is blocks of whole records, and then a table with an entry for each block.
const (
	// blockBytes is the length at which a block takes no further record.
	blockBytes = 256 << 10
	// lengthBytes is that of the length before each record.
	lengthBytes = 8
	// entryBytes is that of an entry in the table.
	entryBytes = 16
)

// part describes what one rank saved. A rank without records has no file.
type part struct {
	Records  int64  `json:"records"`
	Blocks   int64  `json:"blocks"`
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"checksum"` // of the table, which has those of the blocks
}

// possible bounds the counts by the file's size, and so what a reader allocates.
func (p part) possible() bool {
	return 0 <= p.Blocks && p.Blocks <= p.Records && p.Records <= p.Bytes/lengthBytes && p.Blocks <= p.Bytes/entryBytes
}

// entry describes a block.
type entry struct {
	Bytes    int64
	Records  uint32
	Checksum uint32
}

// writePart returns once the records are on disk. It makes no folder, so a rank that is late
// cannot bring back a generation that was removed.
func writePart(ctx context.Context, path string, count int, record func([]byte, int) ([]byte, error)) (part, error) {
	if count == 0 {
		return part{}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		return part{}, fmt.Errorf("%w: all ranks must share the folder, and only one Save may use it at a time", err)
	} else if err != nil {
		return part{}, err
	}
	defer file.Close()
	p, err := encodePart(ctx, file, count, record)
	if err != nil {
		return p, err
	}
	return p, cmp.Or(file.Sync(), file.Close())
}

func encodePart(ctx context.Context, w io.Writer, count int, record func([]byte, int) ([]byte, error)) (p part, err error) {
	var block, table []byte
	for i := 0; i < count; {
		if ctx.Err() != nil {
			return p, context.Cause(ctx)
		}
		first := i
		for block = block[:0]; i < count && len(block) < blockBytes; i++ {
			start := len(block)
			if block, err = record(append(block, make([]byte, lengthBytes)...), i); err != nil {
				return p, err
			}
			binary.LittleEndian.PutUint64(block[start:], uint64(len(block)-start-lengthBytes))
		}
		if _, err := w.Write(block); err != nil {
			return p, err
		}
		if table, err = binary.Append(table, binary.LittleEndian, entry{int64(len(block)), uint32(i - first), checksum(block)}); err != nil {
			return p, err
		}
		p.Bytes += int64(len(block))
	}
	_, err = w.Write(table)
	return part{int64(count), int64(len(table) / entryBytes), p.Bytes + int64(len(table)), checksum(table)}, err
}

// readPart passes the records from from up to to to use.
func readPart(ctx context.Context, path string, p part, from, to int64, use func([]byte) error) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("the file is missing")
	case err != nil:
		return err
	case info.Size() < p.Bytes:
		return fmt.Errorf("truncated: it has %d of %d bytes", info.Size(), p.Bytes)
	case info.Size() > p.Bytes:
		return fmt.Errorf("damaged: it has %d bytes instead of %d", info.Size(), p.Bytes)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return decodePart(ctx, file, p, from, to, use)
}

// decodePart reads the table, and only those blocks that hold wanted records.
func decodePart(ctx context.Context, r io.ReaderAt, p part, from, to int64, use func([]byte) error) error {
	table, err := readTable(r, p)
	if err != nil {
		return err
	}
	var block []byte
	var offset, first int64
	for _, e := range table {
		if first < to && from < first+int64(e.Records) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if block, err = readChecked(r, block, offset, e.Bytes, e.Checksum); err != nil {
				return err
			}
			if err := eachRecord(block, int64(e.Records), from-first, to-first, use); err != nil {
				return err
			}
		}
		offset, first = offset+e.Bytes, first+int64(e.Records)
	}
	return nil
}

func readTable(r io.ReaderAt, p part) ([]entry, error) {
	bytes, records := p.Bytes-p.Blocks*entryBytes, p.Records
	data, err := readChecked(r, nil, bytes, p.Blocks*entryBytes, p.Checksum)
	if err != nil {
		return nil, err
	}
	table := make([]entry, p.Blocks)
	if _, err := binary.Decode(data, binary.LittleEndian, table); err != nil {
		return nil, err
	}
	for _, e := range table {
		if e.Bytes < 0 || e.Bytes > bytes {
			return nil, errTable
		}
		bytes, records = bytes-e.Bytes, records-int64(e.Records)
	}
	if bytes != 0 || records != 0 {
		return nil, errTable
	}
	return table, nil
}

var (
	errTable = errors.New("damaged: its blocks do not add up to what the manifest says")
	errBlock = errors.New("damaged: its records do not add up to their block")
)

// readChecked returns size bytes, in buf if they fit.
func readChecked(r io.ReaderAt, buf []byte, offset, size int64, sum uint32) ([]byte, error) {
	if size > math.MaxInt {
		return nil, errTable
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	if n, err := r.ReadAt(buf, offset); n < len(buf) {
		return nil, err
	}
	if checksum(buf) != sum {
		return nil, fmt.Errorf("damaged: the checksum of bytes %d to %d is wrong", offset, offset+size-1)
	}
	return buf, nil
}

func eachRecord(block []byte, count, from, to int64, use func([]byte) error) error {
	for i := range count {
		if len(block) < lengthBytes {
			return errBlock
		}
		length := binary.LittleEndian.Uint64(block)
		if block = block[lengthBytes:]; length > uint64(len(block)) {
			return errBlock
		}
		if from <= i && i < to {
			if err := use(block[:length:length]); err != nil {
				return err
			}
		}
		block = block[length:]
	}
	if len(block) > 0 {
		return errBlock
	}
	return nil
}
