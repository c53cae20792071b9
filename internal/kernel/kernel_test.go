package kernel

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

const (
	fence    = 64
	sentinel = 0xa5
)

// run is memory at a chosen alignment, between sentinels.
type run struct {
	all         []byte
	start, size int
}

func newRun(size, misalign int, content []byte) run {
	r := run{bytes.Repeat([]byte{sentinel}, size+misalign+2*fence), fence + misalign, size}
	copy(r.data(), content)
	return r
}

func (r run) data() []byte        { return r.all[r.start:][:r.size] }
func (r run) ptr() unsafe.Pointer { return unsafe.Pointer(&r.all[r.start]) }
func (r run) fenced() bool {
	return bytes.Count(r.all[:r.start], []byte{sentinel})+bytes.Count(r.all[r.start+r.size:], []byte{sentinel}) == len(r.all)-r.size
}

// trial is random inputs to one kernel, and what plain Go makes of them.
type trial struct {
	element
	inputs [][]byte
	want   []byte
}

func newTrial(id key, k *Kernel, inputs, n int) trial {
	tr := trial{element: elements[id.typ], inputs: make([][]byte, inputs)}
	if id.op == MinLoc || id.op == MaxLoc {
		tr.element = locatedOf(tr.element, k.ElemSize)
	}
	r, column := rand.New(rand.NewPCG(uint64(id.typ), uint64(id.op))), make([][]byte, inputs)
	for range n {
		for i := range column {
			column[i] = tr.draw(r)
			tr.inputs[i] = append(tr.inputs[i], column[i]...)
		}
		tr.want = append(tr.want, tr.reduce(id.op, column)...)
	}
	return tr
}

func (tr trial) check(t *testing.T, got run) {
	if !got.fenced() {
		t.Fatalf("%d elements: wrote outside the run", got.size/tr.size)
	}
	for i := 0; i < got.size; i += tr.size {
		g, w := got.data()[i:][:tr.size], tr.want[i:][:tr.size]
		if !bytes.Equal(g, w) && !bytes.Equal(tr.canon(g), tr.canon(w)) {
			t.Fatalf("element %d of %d, from %x, %x...: got %x, want %x",
				i/tr.size, got.size/tr.size, tr.inputs[0][i:][:tr.size], tr.inputs[1][i:][:tr.size], g, w)
		}
	}
}

// lengths are all up to a few of the widest vectors, and one long enough to
// meet most pairs of special values.
func lengths(k *Kernel) []int {
	var all []int
	for n := range max(200/k.ElemSize, 26) {
		all = append(all, n)
	}
	return append(all, longest)
}

const longest = 701

// eachKernel visits every type and op that have a kernel.
func eachKernel(visit func(id key, name string)) {
	for typ := Bool; typ <= Complex128; typ++ {
		for op := Sum; op <= MaxLoc; op++ {
			if id := (key{typ, op}); twin(id) != nil {
				visit(id, fmt.Sprint(typ, "/", op))
			}
		}
	}
}

// atEachLevel runs a test on every kernel, at every level that this processor has.
func atEachLevel(t *testing.T, inputs int, test func(*testing.T, *Kernel, trial)) {
	eachKernel(func(id key, name string) {
		tr := newTrial(id, twin(id), inputs, longest)
		for l := portable; l <= best; l++ {
			t.Run(fmt.Sprint(name, "/", l), func(t *testing.T) { test(t, build(id, l), tr) })
		}
	})
}

// pairwise returns the function that reduces exactly two inputs.
func pairwise(k *Kernel) Combine {
	if k.Pair != nil {
		return k.Pair
	}
	return k.Combine
}

func TestTwoInputsMatchPlainGo(t *testing.T) {
	t.Log("best level:", Level())
	// Which of four runs is out and which is echo; left is run 0 and right run 1.
	aliasings := [][2]int{{2, 3}, {2, 2}, {0, 1}, {1, 0}, {0, 0}, {2, 1}, {1, 2}}
	atEachLevel(t, 2, func(t *testing.T, k *Kernel, tr trial) {
		for _, n := range lengths(k) {
			for _, alias := range [][2]int{aliasings[0], aliasings[1+n%6]} {
				size := n * k.ElemSize
				runs := []run{
					newRun(size, n%7, tr.inputs[0]), newRun(size, n%5*4, tr.inputs[1]),
					newRun(size, n%33, nil), newRun(size, 0, nil),
				}
				out, echo := runs[alias[0]], runs[alias[1]]
				pairwise(k)(out.ptr(), echo.ptr(), runs[0].ptr(), runs[1].ptr(), n)
				tr.check(t, out)
				tr.check(t, echo)
				for i, input := range tr.inputs {
					if i != alias[0] && i != alias[1] && !bytes.Equal(input[:size], runs[i].data()) {
						t.Fatalf("%d elements: input %d changed", n, i)
					}
				}
			}
		}
	})
}

func TestStagesMatchPlainGo(t *testing.T) {
	for _, inputs := range []int{2, 3} {
		atEachLevel(t, inputs, func(t *testing.T, k *Kernel, tr trial) {
			for _, n := range lengths(k) {
				tr.check(t, reduceInStages(t, k, tr.inputs, n))
			}
		})
	}
}

func reduceInStages(t *testing.T, k *Kernel, inputs [][]byte, n int) run {
	var total run
	for i, input := range inputs {
		acc := newRun(n*k.ElemSize, (n+i)%9, input)
		if elem := acc; k.Widen != nil {
			acc = newRun(n*k.AccSize, n%11, nil)
			k.Widen(acc.ptr(), elem.ptr(), n)
		}
		if i == 0 {
			total = acc
		} else {
			k.Combine(total.ptr(), acc.ptr(), total.ptr(), acc.ptr(), n)
		}
		if !acc.fenced() || !total.fenced() {
			t.Fatalf("%d elements: wrote outside the accumulators", n)
		}
	}
	if k.Finish == nil {
		return total
	}
	result := total
	if k.Widen != nil || n%2 == 0 {
		result = newRun(n*k.ElemSize, n%3, nil)
	}
	k.Finish(result.ptr(), total.ptr(), n, len(inputs))
	return result
}

// Accumulators from elsewhere may hold any float32, NaNs with low payloads included.
func TestFinishRoundsAnyFloat32(t *testing.T) {
	const n = 1 << 14
	r := rand.New(rand.NewPCG(1, 2))
	acc := make([]float32, n)
	for i := range acc {
		acc[i] = draw32(r)
	}
	for _, typ := range []Type{Float16, BFloat16} {
		tr := trial{element: elements[typ], want: make([]byte, 2*n)}
		tr.inputs = [][]byte{tr.want, tr.want}
		twin(key{typ, Sum}).Finish(unsafe.Pointer(&tr.want[0]), unsafe.Pointer(&acc[0]), n, 2)
		for l := portable; l <= best; l++ {
			got := newRun(2*n, 0, nil)
			build(key{typ, Sum}, l).Finish(got.ptr(), unsafe.Pointer(&acc[0]), n, 2)
			tr.check(t, got)
		}
	}
}

func TestCopies(t *testing.T) {
	content := make([]byte, 9000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for name, f := range map[string]func(dst, src unsafe.Pointer, n int){"Copy": Copy, "Stream": Stream} {
		for _, n := range []int{0, 1, 63, 64, 2047, 2048, 2049, 4096, 8999} {
			for misalign := range 66 {
				dst, src := newRun(n, misalign, nil), newRun(n, misalign%3, content)
				f(dst.ptr(), src.ptr(), n)
				require.True(t, dst.fenced() && bytes.Equal(content[:n], dst.data()), "%s of %d bytes at %d", name, n, misalign)
			}
		}
	}
}

func TestRefill(t *testing.T) {
	content := make([]byte, 10_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, stream := range []bool{false, true} {
		for _, n := range []int{0, 1, 255, 256, 257, 4096, 4999} {
			for misalign := range 66 {
				dst, src, next := newRun(n, misalign, nil), newRun(n, misalign%3, content), newRun(n, misalign%5, content[5000:])
				Refill(dst.ptr(), src.ptr(), next.ptr(), n, stream)
				Fence()
				require.True(t, dst.fenced() && bytes.Equal(content[:n], dst.data()), "dst: %d bytes at %d", n, misalign)
				require.True(t, src.fenced() && bytes.Equal(content[5000:][:n], src.data()), "src: %d bytes at %d", n, misalign)
			}
		}
	}
}
