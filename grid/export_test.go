package grid

import "testing"

// UseChunks has a test's files read and written in chunks of so many bytes.
func UseChunks(t *testing.T, bytes int) {
	usual := chunkBytes
	chunkBytes = bytes
	t.Cleanup(func() { chunkBytes = usual })
}
