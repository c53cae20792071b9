package codec

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"
)

type (
	halo struct {
		step, side int
		cells      []float64
	}
	proxy struct{ ref Ref }
	// ragged has every kind of flat piece.
	ragged struct {
		A     int8
		B     float64
		Rows  [][]int16
		Pairs [2]struct {
			Tag   uint8
			Bytes []byte
		}
		Nothing []struct{}
		Names   []struct{ First, Last string }
	}
	record struct {
		Name    string
		Ignored string `json:"-" cbor:"-"`
		Empty   []int  `json:"Name,omitempty"`
		Index   map[string][]float32
		Keys    map[[2]int8]*string
		Twice   **int
		Words   [2][]string
		Flat    ragged
	}
	label struct {
		Key   string
		Count int32
		Peer  proxy
		Value string
	}
	list struct{ Next *list }
	tree struct{ Kids []tree }
	dict map[string]dict
	base struct{ Note string }
	// stamped has the MarshalBinary of its Time, which knows nothing of the rest.
	stamped struct {
		time.Time
		base
	}
	// secret can be sent only by its own methods.
	secret struct{ text string }
)

var errSecret = errors.New("too secret")

func (s secret) MarshalBinary() ([]byte, error) {
	if s.text == "top" {
		return nil, errSecret
	}
	return []byte(s.text), nil
}

func (s *secret) UnmarshalBinary(data []byte) error {
	s.text += string(data)
	return nil
}

type objects []int

func (o objects) Bind(id uint64) unsafe.Pointer { return unsafe.Pointer(&o[id%uint64(len(o))]) }

func codecOf[T any](t require.TestingT) *Codec {
	c, err := For(reflect.TypeFor[T]())
	require.NoError(t, err)
	return c
}

func encode[T any](t require.TestingT, v T) []byte {
	c := codecOf[T](t)
	data, err := c.Append([]byte("head"), unsafe.Pointer(&v))
	require.NoError(t, err)
	require.Equal(t, "head", string(data[:4]))
	if n, flat := c.Size(unsafe.Pointer(&v)); flat {
		frame := make([]byte, n)
		c.EncodeTo(frame, unsafe.Pointer(&v))
		require.Equal(t, data[4:], frame)
	}
	return data[4:]
}

// trip also spoils the encoding afterwards, which the result must not notice.
func trip[T any](t require.TestingT, v T, bind Binder) (got T) {
	data := encode(t, v)
	require.NoError(t, codecOf[T](t).Decode(data, unsafe.Pointer(&got), bind))
	clear(data)
	return got
}

func survives[T any](t *testing.T, v T) {
	t.Helper()
	assert.Equal(t, v, trip(t, v, nil))
}

func TestRandomValuesSurvive(t *testing.T) {
	for seed := range 50 {
		survives(t, rapid.Make[ragged]().Example(seed))
		survives(t, rapid.Make[record]().Example(seed))
	}
}

func TestAwkwardValuesSurvive(t *testing.T) {
	moment := time.Date(12345, 1, 2, 3, 4, 5, 678901234, time.UTC)
	survives(t, struct{}{})
	survives(t, map[uintptr]complex64{1: 2i})
	survives(t, halo{1, 2, []float64{3, 4}})
	survives(t, [][]int{nil, {}, {1}})
	survives(t, [][]string{nil, {}, {"", "\xff\x00"}})
	survives(t, []map[int]int{nil, {}})
	survives(t, record{Name: "a", Ignored: "b", Empty: []int{}, Twice: new(*int)})
	survives(t, make([]string, 200_000))
	survives(t, mapOfSlices(func(i int) int32 { return int32(-i) }, struct{}{}))
	survives(t, mapOfSlices(func(i int) time.Duration { return time.Duration(-i) }, new("a")))
	survives(t, mapOfSlices(strconv.Itoa, 1.5))
	survives(t, mapOfSlices(func(i int) float64 { return float64(i) }, "b"))
	survives(t, tree{[]tree{{}, {[]tree{}}}})
	survives(t, []time.Time{{}, moment})
	survives(t, stamped{moment, base{"kept"}})
	survives(t, map[secret]*secret{{"a"}: {"b"}, {""}: nil})
	survives(t, netip.MustParseAddr("fe80::1%lo"))
	survives(t, big.NewInt(-5))
	survives(t, mat.NewDense(2, 2, []float64{1, 2, 3, 4}))

	const payload = 0x7ff0000000000123
	got := trip(t, map[string]float64{"nan": math.Float64frombits(payload)}, nil)
	assert.EqualValues(t, uint64(payload), math.Float64bits(got["nan"]))
}

func mapOfSlices[K comparable, E any](key func(int) K, element E) map[K][]E {
	m := map[K][]E{}
	for i := range 3000 {
		m[key(i)] = slices.Repeat([]E{element}, i%3)
	}
	return m
}

func TestRoutes(t *testing.T) {
	size, raw := codecOf[[3]struct{ a, b int32 }](t).Raw()
	assert.True(t, raw)
	assert.Equal(t, 24, size)
	_, raw = codecOf[halo](t).Raw()
	assert.False(t, raw)
	assert.Len(t, encode(t, halo{cells: make([]float64, 10)}), 2*int(unsafe.Sizeof(0))+8+80)
	_, flat := codecOf[label](t).Size(unsafe.Pointer(new(label)))
	assert.True(t, flat)
	_, flat = codecOf[dict](t).Size(unsafe.Pointer(new(dict)))
	assert.False(t, flat)
}

func TestDecodeLeavesTheOldValueAlone(t *testing.T) {
	old := []float64{7, 8}
	h := halo{cells: old}
	require.NoError(t, codecOf[halo](t).Decode(encode(t, halo{cells: []float64{1}}), unsafe.Pointer(&h), nil))
	assert.Equal(t, []float64{7, 8}, old)

	r := record{Index: map[string][]float32{"stale": nil}}
	require.NoError(t, codecOf[record](t).Decode(encode(t, record{}), unsafe.Pointer(&r), nil))
	assert.Zero(t, r)
}

func TestRefsAreBoundAnywhere(t *testing.T) {
	type message struct {
		Flat []proxy
		Keys map[proxy]*proxy
	}
	here, there := objects{10, 11}, objects{20, 21}
	at := func(o objects, id uint64) proxy { return proxy{Ref{id, o.Bind(id)}} }
	got := trip(t, message{[]proxy{at(here, 1)}, map[proxy]*proxy{at(here, 0): new(at(here, 1))}}, there)
	assert.Equal(t, message{[]proxy{at(there, 1)}, map[proxy]*proxy{at(there, 0): new(at(there, 1))}}, got)
	assert.Equal(t, at(there, 1), trip(t, at(here, 1), there))
}

func TestLossyTypesAreRefusedByName(t *testing.T) {
	type (
		inner   struct{ Done chan int }
		outer   struct{ Parts []map[string]*inner }
		private struct {
			Name  string
			count int
		}
		callback struct{ F func() }
	)
	for want, value := range map[string]any{
		"codec.outer.Parts[][].Done has type chan int": outer{},
		"codec.private.count is unexported":            private{count: 1},
		"codec.callback.F has type func()":             callback{},
		"map[unsafe.Pointer]int[key] has type":         map[unsafe.Pointer]int{},
	} {
		_, err := For(reflect.TypeOf(value))
		assert.ErrorContains(t, err, want)
	}
}

func appendError[T any](t *testing.T, v T) error {
	_, err := codecOf[T](t).Append(nil, unsafe.Pointer(&v))
	return err
}

func TestUnsendableValues(t *testing.T) {
	ring, kids, loop := &list{}, make([]tree, 1), dict{}
	ring.Next, kids[0].Kids, loop["self"] = ring, kids, loop
	assert.ErrorIs(t, appendError(t, ring), errCyclic)
	assert.ErrorIs(t, appendError(t, kids), errCyclic)
	assert.ErrorIs(t, appendError(t, loop), errCyclic)
	assert.ErrorIs(t, appendError(t, []secret{{"top"}}), errSecret)
}

func TestDepthLimit(t *testing.T) {
	var head *list
	for range MaxDepth / 2 {
		head = &list{head}
	}
	assert.True(t, reflect.DeepEqual(head, trip(t, head, nil)))
	assert.ErrorIs(t, appendError(t, list{head}), errTooDeep)

	deep := append(bytes.Repeat([]byte{1}, MaxDepth/2+1), 0)
	assert.ErrorIs(t, codecOf[*list](t).Decode(deep, unsafe.Pointer(&head), nil), errMalformed)
}

func refusesDamage[T any](t *testing.T, v T) {
	data, c := encode(t, v), codecOf[T](t)
	for n := range data {
		require.ErrorIs(t, c.Decode(data[:n], unsafe.Pointer(&v), nil), errMalformed, "%d of %d bytes", n, len(data))
	}
	require.ErrorIs(t, c.Decode(append(data, 0), unsafe.Pointer(&v), nil), errMalformed)
}

func TestTruncatedAndPaddedInput(t *testing.T) {
	refusesDamage(t, 1.5)
	refusesDamage(t, "text")
	refusesDamage(t, label{Key: "key", Value: "value"})
	refusesDamage(t, []any{1, "a", nil, errSecret, 2})
	refusesDamage(t, ragged{Rows: [][]int16{{1, 2}, nil, {3}}})
	refusesDamage(t, record{Name: "name", Index: map[string][]float32{"k": {1}}})
}

func TestClaimedLengthsAllocateNothing(t *testing.T) {
	type bulky struct {
		Name string
		Bulk [1 << 15]byte
	}
	nulls := encode(t, make([]*int, 10_000))
	huge := bareLength(1 << 28)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.ErrorIs(t, codecOf[[]bulky](t).Decode(nulls, unsafe.Pointer(new([]bulky)), nil), errMalformed)
	assert.ErrorIs(t, codecOf[[][]int](t).Decode(huge, unsafe.Pointer(new([][]int)), nil), errMalformed)
	assert.ErrorIs(t, codecOf[[]int64](t).Decode(bareLength(1<<61), unsafe.Pointer(new([]int64)), nil), errMalformed)
	for _, c := range []*Codec{codecOf[map[int]int](t), codecOf[map[struct{}]struct{}](t), codecOf[[]*int](t)} {
		assert.ErrorIs(t, c.Decode(append([]byte{1}, huge...), reflect.New(c.root.typ).UnsafePointer(), nil), errMalformed)
	}
	assert.ErrorIs(t, codecOf[string](t).Decode(huge, unsafe.Pointer(new(string)), nil), errMalformed)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

// bareLength encodes a flat slice of n elements, but for the elements.
func bareLength(n uint64) []byte {
	data := make([]byte, wordSize)
	putWord(data, n+1)
	return data
}

func TestFlatMessagesAllocateOnlyTheirSlices(t *testing.T) {
	c, h := codecOf[halo](t), halo{cells: make([]float64, 64)}
	frame := encode(t, h)
	assert.Equal(t, 1.0, testing.AllocsPerRun(10, func() {
		n, _ := c.Size(unsafe.Pointer(&h))
		c.EncodeTo(frame[:n], unsafe.Pointer(&h))
		_ = c.Decode(frame, unsafe.Pointer(&h), nil)
	}))
}

// fuzz checks that whatever decodes also encodes, to as many bytes as its copy does.
func fuzz[T any](f *testing.F, seeds ...T) {
	for _, seed := range seeds {
		f.Add(encode(f, seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var v T
		if codecOf[T](t).Decode(data, unsafe.Pointer(&v), objects{0}) == nil {
			require.Len(t, encode(t, trip(t, v, objects{0})), len(encode(t, v)))
		}
	})
}

func FuzzFlat(f *testing.F) {
	fuzz(f, ragged{}, ragged{Rows: [][]int16{{1}, {}}, Names: []struct{ First, Last string }{{"a", "b"}}})
}

func FuzzTree(f *testing.F) {
	type message struct {
		Record record
		Tree   *tree
		Peers  map[secret]proxy
		Boxes  map[any]any
		Err    error
	}
	fuzz(f, message{}, message{
		record{Name: "n", Keys: map[[2]int8]*string{{1, 2}: new("s")}, Twice: new(new(1))},
		&tree{[]tree{{}}}, map[secret]proxy{{"p"}: {}},
		map[any]any{1: []any{"a", nil}}, errSecret,
	})
}

func benchmarkTrip[T any](b *testing.B, v T) {
	c, frame := codecOf[T](b), encode(b, v)
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			frame, _ = c.Append(frame[:0], unsafe.Pointer(&v))
		}
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			_ = c.Decode(frame, unsafe.Pointer(&v), nil)
		}
	})
}

func BenchmarkHalo(b *testing.B)      { benchmarkTrip(b, halo{cells: make([]float64, 4096)}) }
func BenchmarkSmallHalo(b *testing.B) { benchmarkTrip(b, halo{cells: make([]float64, 4)}) }
func BenchmarkMap(b *testing.B)       { benchmarkTrip(b, map[string]int{"a": 1, "b": 2, "c": 3}) }
func BenchmarkString(b *testing.B)    { benchmarkTrip(b, "ACGTACGTACGTACGTACGTA") }
func BenchmarkLabel(b *testing.B) {
	benchmarkTrip(b, label{Key: "ACGTACGTACGTACGTACGTA", Value: "read 17"})
}

// BenchmarkManySlices times a message's whole way through the codec, from no buffer. For
// comparison it copies the map in plain Go.
func BenchmarkManySlices(b *testing.B) {
	rows, index := make([][]int64, 500_000), map[int][]int64{}
	for i := range rows {
		rows[i] = make([]int64, 1+i%7)
		index[i] = rows[i]
	}
	var slice, asMap, byHand time.Duration
	for b.Loop() { // in turn, so that both meet the same noise
		slice += timeMessage(b, rows)
		asMap += timeMessage(b, index)
		runtime.GC()
		start, copied := time.Now(), make(map[int][]int64, len(index))
		for key, row := range index {
			copied[key] = slices.Clone(row)
		}
		byHand += time.Since(start)
	}
	b.ReportMetric(byHand.Seconds()*1000/float64(b.N), "ms/copy")
	b.ReportMetric(slice.Seconds()*1000/float64(b.N), "ms/slice")
	b.ReportMetric(asMap.Seconds()*1000/float64(b.N), "ms/map")
	b.ReportMetric(float64(asMap)/float64(slice), "map/slice")
}

func timeMessage[T any](b *testing.B, v T) time.Duration {
	runtime.GC() // neither pays for the other's garbage
	c, start := codecOf[T](b), time.Now()
	data, err := c.Append(nil, unsafe.Pointer(&v))
	require.NoError(b, err)
	require.NoError(b, c.Decode(data, unsafe.Pointer(new(T)), nil))
	return time.Since(start)
}

func TestStringsCostOneAllocation(t *testing.T) {
	c, batch, got := codecOf[label](t), make([]byte, 0, 100), new(label)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		onStack := label{Key: "a key", Value: "a value"}
		batch, _ = c.Append(batch[:0], unsafe.Pointer(&onStack))
	}))
	assert.Equal(t, 1.0, testing.AllocsPerRun(10, func() { _ = c.Decode(batch, unsafe.Pointer(got), nil) }))
	assert.Equal(t, label{Key: "a key", Value: "a value"}, *got)
}

func decodesInTurn[T any](t *testing.T, values ...T) {
	var batch []byte
	for _, v := range values {
		batch = append(batch, encode(t, v)...)
	}
	for _, want := range values {
		var got T
		rest, err := codecOf[T](t).DecodeFirst(batch, unsafe.Pointer(&got), nil)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		batch = rest
	}
	assert.Empty(t, batch)
}

func TestEncodingsDelimitThemselves(t *testing.T) {
	long := map[int]*int{}
	for i := range 3*batch + 1 {
		if long[i] = nil; i%2 == 0 {
			long[i] = &i
		}
	}
	decodesInTurn(t, "one", "", "three")
	decodesInTurn(t, label{Key: "k"}, label{Value: string(make([]byte, sharedText+1))}, label{Key: "a", Value: "b"})
	decodesInTurn(t, long, nil, map[int]*int{})
	decodesInTurn[any](t, 1, nil, 2, []string{"s"})
}
