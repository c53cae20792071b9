// Package stored reads and writes the versioned JSON files that tutti keeps.
package stored

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// MaxBytes is the size of the largest file that Read accepts.
const MaxBytes = 64 << 20

// Header opens every stored file. Embed it in the file's type.
type Header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// Read passes the file's contents to decode, and names the file in any error.
func Read[T any](path string, decode func([]byte) (T, error)) (T, error) {
	return ReadUpTo(MaxBytes, path, decode)
}

// ReadUpTo is Read with another limit, in bytes.
func ReadUpTo[T any](limit int, path string, decode func([]byte) (T, error)) (value T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return value, err
	}
	if len(data) > limit {
		return value, fmt.Errorf("%s: larger than the limit of %d MiB", path, limit>>20)
	}
	if value, err = decode(data); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// Decode fills file from data, which must have the wanted format and a version
// no later than the wanted one. A misspelt field is an error.
func Decode[T any](data []byte, want Header, file *T) error {
	fields, err := Open(data, want)
	if err != nil {
		return err
	}
	fields.DisallowUnknownFields()
	return fields.Decode(file)
}

// Open checks the format and the version as Decode does, and returns a decoder
// that ignores unknown fields.
func Open(data []byte, want Header) (*json.Decoder, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var got Header
	if err := json.Unmarshal(data, &got); err != nil {
		return nil, describe(err, data, want)
	}
	switch {
	case got.Format != want.Format:
		return nil, fmt.Errorf("not a %s file: its format is %q", want.Format, got.Format)
	case got.Version < 1:
		return nil, errors.New("the version is missing")
	case got.Version > want.Version:
		return nil, fmt.Errorf("version %d is from a later tutti: this one reads up to version %d", got.Version, want.Version)
	}
	return json.NewDecoder(bytes.NewReader(data)), nil
}

func describe(err error, data []byte, want Header) error {
	var syntax *json.SyntaxError
	if !errors.As(err, &syntax) {
		return fmt.Errorf("not a %s file: %w", want.Format, err)
	}
	first := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage))
	if errors.Is(first, io.EOF) || errors.Is(first, io.ErrUnexpectedEOF) {
		return fmt.Errorf("truncated: it ends after %d bytes", len(data))
	}
	line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
	return fmt.Errorf("line %d is not UTF-8 JSON: %w", line, err)
}

// withinRecord removes the line breaks inside the elements of a file's lists.
var withinRecord = strings.NewReplacer("\n\t\t\t\t", "", "\n\t\t\t", "", "\n\t\t}", "}")

// Write stores file as JSON, with each record of a list on one line.
func Write[T any](path string, file *T) error {
	data, err := json.MarshalIndent(file, "", "\t")
	if err != nil {
		return err
	}
	return Replace(path, []byte(withinRecord.Replace(string(data))+"\n"))
}

// Replace writes data to path in one step, so that an interruption leaves
// either the old file or the new one. Links and devices are written through.
func Replace(path string, data []byte) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o666)
	}
	next := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%s.%d", filepath.Base(path), os.Getpid()))
	err := os.WriteFile(next, data, 0o666)
	if err == nil {
		err = os.Rename(next, path)
	}
	if err != nil {
		os.Remove(next)
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	return nil
}

// SyncFolder puts a folder's names on disk, where the system can.
func SyncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := os.Open(dir)
	if err == nil {
		err = cmp.Or(file.Sync(), file.Close())
	}
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
