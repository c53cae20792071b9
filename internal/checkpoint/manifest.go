package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/stored"
)

var format = stored.Header{Format: "tutti-checkpoint", Version: 1}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// manifest describes one whole checkpoint.
type manifest struct {
	Machine    string            `json:"machine"`
	Encoding   int               `json:"encoding"`
	Index      string            `json:"index"`
	Element    string            `json:"element"`
	Groups     map[uint64][]byte `json:"groups,omitempty"` // bytes, since JSON alters text that is not UTF-8
	Generation string            `json:"generation"`
	Parts      []part            `json:"parts"` // by the rank that saved
}

// envelope is the manifest's file.
type envelope struct {
	stored.Header
	Checksum uint32          `json:"checksum"` // of Manifest, without space between its tokens
	Manifest json.RawMessage `json:"manifest"`
}

// machine names what the bytes of records depend on.
func machine() string {
	order := "big"
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		order = "little"
	}
	return fmt.Sprintf("%d-bit %s-endian", bits.UintSize, order)
}

func newManifest(d Description, generation string, parts []part) *manifest {
	m := &manifest{machine(), d.Encoding, d.Index, d.Element, map[uint64][]byte{}, generation, parts}
	for id, group := range d.Groups {
		m.Groups[id] = []byte(group)
	}
	return m
}

func (m *manifest) description() Description {
	d := Description{m.Index, m.Element, m.Encoding, map[uint64]string{}}
	for id, group := range m.Groups {
		d.Groups[id] = string(group)
	}
	return d
}

// fits returns why this program cannot decode the records, if it cannot.
func (m *manifest) fits(want Description) error {
	switch {
	case m.Machine != machine():
		return fmt.Errorf("it was saved on a %s machine, and this one is %s", m.Machine, machine())
	case m.Encoding != want.Encoding:
		return fmt.Errorf("its values are in encoding %d, and this tutti reads encoding %d", m.Encoding, want.Encoding)
	case m.Index != want.Index:
		return changedType{"index", m.Index, want.Index}
	case m.Element != want.Element:
		return changedType{"element", m.Element, want.Element}
	}
	return nil
}

type changedType struct{ role, saved, wanted string }

func (e changedType) Error() string {
	return fmt.Sprintf("the %s was saved as %s, but is now %s", e.role, e.saved, e.wanted)
}

func (changedType) Unwrap() error { return fault.ErrMismatch }

func (m *manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(envelope{format, checksum(body), body}, "", "\t")
	if len(data) >= stored.MaxBytes {
		return nil, fmt.Errorf("the manifest of %d ranks is larger than the limit of %d MiB", len(m.Parts), stored.MaxBytes>>20)
	}
	return append(data, '\n'), err
}

func decodeManifest(data []byte) (m manifest, err error) {
	var file envelope
	if err := stored.Decode(data, format, &file); err != nil {
		return m, err
	}
	var body bytes.Buffer
	if json.Compact(&body, file.Manifest) != nil || checksum(body.Bytes()) != file.Checksum {
		return m, errors.New("damaged: its checksum is wrong")
	}
	if err := json.Unmarshal(body.Bytes(), &m); err != nil {
		return m, fmt.Errorf("damaged: %w", err)
	}
	if !generationName.MatchString(m.Generation) || len(m.Parts) == 0 {
		return m, errors.New("damaged: it names no generation, or no parts")
	}
	var total int64
	for rank, p := range m.Parts {
		if !p.possible() || p.Records > math.MaxInt64-total {
			return m, fmt.Errorf("damaged: the sizes of part %d are impossible", rank)
		}
		total += p.Records
	}
	return m, nil
}

func inFile(path string, err error) error { return fmt.Errorf("%s: %w", path, err) }
