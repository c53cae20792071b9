package codec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/codec"
)

func appendString(data []byte, s string) []byte {
	encoded := make([]byte, codec.StringHeader+len(s))
	codec.PutString(encoded, s)
	return append(data, encoded...)
}

func FuzzEachString(f *testing.F) {
	run := appendString(appendString(appendString(nil, ""), strings.Repeat("a", 300)), "b")
	f.Add(run, 3)
	f.Add(run, 4)
	f.Add(run[:200], 2)
	f.Fuzz(func(t *testing.T, data []byte, count int) {
		var again []byte
		err := codec.EachString(data, count, func(s string) error { again = appendString(again, s); return nil })
		require.True(t, strings.HasPrefix(string(data), string(again)))
		if err == nil {
			require.Len(t, again, len(data))
		}
	})
}
