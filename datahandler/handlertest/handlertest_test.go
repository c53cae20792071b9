package handlertest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/datahandler/handlertest"
)

type particle struct{ position, charge float64 }

// charges presents one field of a slice of structs.
type charges []particle

func (c charges) Len() int                                          { return len(c) }
func (c charges) At(i int) float64                                  { return c[i].charge }
func (c charges) Set(i int, v float64)                              { c[i].charge = v }
func (c charges) Split(start, end int) datahandler.Handler[float64] { return c[start:end] }

func ExampleCheck() {
	h := charges{{position: 1}, {position: 2}, {position: 3}}
	fmt.Println(handlertest.Check(h, func(i int) float64 { return float64(i) }))
	// Output: <nil>
}

// faulty is a slice with one named fault.
type faulty struct {
	datahandler.Slice[int]
	fault string
}

func (f faulty) Split(start, end int) datahandler.Handler[int] {
	part := f.Slice[start:end]
	switch f.fault {
	case "copies":
		part = slices.Clone(part)
	case "ignores start":
		part = f.Slice[:end-start]
	case "ignores end":
		part = f.Slice[start:]
	case "changes kind":
		return part
	case "panics":
		_ = part[0]
	}
	return faulty{part, f.fault}
}

func (f faulty) Run(i int) []int {
	switch f.fault {
	case "copies runs":
		return slices.Clone(f.Slice[i:])
	case "overruns":
		return f.Slice[i:cap(f.Slice)]
	}
	return f.Slice[i:]
}

func (f faulty) Pack(dst []int, start int) {
	if f.fault == "packs from 0" {
		start = 0
	}
	copy(dst, f.Slice[start:])
}

func (f faulty) Unpack(start int, src []int) {
	if f.fault == "unpacks too much" {
		clear(f.Slice[start:])
	}
	copy(f.Slice[start:], src)
}

func TestFaultsAreFound(t *testing.T) {
	check := func(fault string) error {
		return handlertest.Check(faulty{make([]int, 12), fault}, func(i int) int { return i })
	}
	assert.NoError(t, check("none"))
	for fault, want := range map[string]string{
		"copies":           "after writing through Set",
		"ignores start":    "At gives",
		"ignores end":      "the length is 12, not 0",
		"changes kind":     "returns a datahandler.Slice[int]",
		"panics":           "panicked",
		"copies runs":      "after writing through Run",
		"overruns":         "that remain",
		"packs from 0":     "Pack gives",
		"unpacks too much": "after writing through Unpack",
	} {
		assert.ErrorContains(t, check(fault), want, fault)
	}
}
