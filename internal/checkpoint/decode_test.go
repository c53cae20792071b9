package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/stored"
)

// meter counts what is read or written, and the longest piece.
type meter struct {
	data           []byte
	bytes, longest int
}

func (m *meter) Write(p []byte) (int, error) {
	m.data, m.longest = append(m.data, p...), max(m.longest, len(p))
	return len(p), nil
}

func (m *meter) ReadAt(p []byte, offset int64) (int, error) {
	m.bytes, m.longest = m.bytes+len(p), max(m.longest, len(p))
	return bytes.NewReader(m.data).ReadAt(p, offset)
}

func TestRankReadsAboutItsShareInBlocks(t *testing.T) {
	const count, size, ranks = 8000, 1000, 4
	var file meter
	p, err := encodePart(t.Context(), &file, count, func(buf []byte, _ int) ([]byte, error) { return append(buf, make([]byte, size)...), nil })
	require.NoError(t, err)
	for rank := range ranks {
		file.bytes = 0
		r := share([]part{p}, rank, ranks)[0]
		require.NoError(t, decodePart(t.Context(), &file, p, r.from, r.to, func([]byte) error { return nil }))
		require.InDelta(t, len(file.data)/ranks, file.bytes, 2*blockBytes)
	}
	require.LessOrEqual(t, file.longest, blockBytes+lengthBytes+size)
}

// The fuzzers mend the checksums, which would otherwise stop nearly every input.

func FuzzManifest(f *testing.F) {
	body, err := json.Marshal(newManifest(described, "tutti-0123456789abcdef", []part{{}, {3, 1, 99, 7}}))
	require.NoError(f, err)
	f.Add(body, uint8(3))
	f.Fuzz(func(t *testing.T, body []byte, others uint8) {
		_, _ = decodeManifest(body)
		data, err := json.Marshal(struct {
			stored.Header
			Checksum uint32
			Manifest json.RawMessage
		}{format, checksum(body), body})
		if err != nil {
			return
		}
		m, err := decodeManifest(data)
		if err != nil {
			return
		}
		next := make([]int64, len(m.Parts))
		for rank := range int(others) + 1 {
			for _, r := range share(m.Parts, rank, int(others)+1) {
				require.Equal(t, next[r.part], r.from)
				next[r.part] = r.to
			}
		}
		for i, p := range m.Parts {
			require.Equal(t, p.Records, next[i])
		}
	})
}

func FuzzPart(f *testing.F) {
	var file meter
	p, err := encodePart(f.Context(), &file, 3, func(buf []byte, i int) ([]byte, error) { return append(buf, "abc"[:i]...), nil })
	require.NoError(f, err)
	f.Add(file.data, p.Records, p.Blocks)
	f.Fuzz(func(t *testing.T, data []byte, records, blocks int64) {
		p := part{Records: records, Blocks: blocks, Bytes: int64(len(data))}
		if !p.possible() {
			return
		}
		data = bytes.Clone(data)
		rest, table := data[:p.Bytes-blocks*entryBytes], data[p.Bytes-blocks*entryBytes:]
		for e := table; len(e) > 0 && binary.LittleEndian.Uint64(e) <= uint64(len(rest)); e = e[entryBytes:] {
			size := binary.LittleEndian.Uint64(e)
			binary.LittleEndian.PutUint32(e[12:], checksum(rest[:size]))
			rest = rest[size:]
		}
		p.Checksum = checksum(table)
		var used int64
		err := decodePart(t.Context(), bytes.NewReader(data), p, 0, records, func([]byte) error { used++; return nil })
		require.NotErrorIs(t, err, io.EOF)
		if err == nil {
			require.Equal(t, records, used)
		}
	})
}
