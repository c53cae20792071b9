package test

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOneTableListsEveryVariable(t *testing.T) {
	t.Parallel()
	root, inCode := os.DirFS(".."), map[string]bool{}
	quoted := regexp.MustCompile(`"(TUTTI_[A-Z_]+)"`)
	require.NoError(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !slices.Contains([]string{".go", ".c", ".h"}, path.Ext(name)) || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		for _, found := range quoted.FindAllSubmatch(text, -1) {
			if variable := string(found[1]); !strings.HasPrefix(variable, "TUTTI_TEST_") {
				inCode[variable] = true
			}
		}
		return err
	}))
	page, err := fs.ReadFile(root, "docs/running.md")
	require.NoError(t, err)
	firstCells := regexp.MustCompile("(?m)^\\| `TUTTI_[^|]*").FindAllString(string(page), -1)
	inTable := regexp.MustCompile(`TUTTI_[A-Z_]+`).FindAllString(strings.Join(firstCells, ""), -1)
	require.NotEmpty(t, inTable)
	require.Equal(t, slices.Sorted(maps.Keys(inCode)), slices.Sorted(slices.Values(inTable)))
}
