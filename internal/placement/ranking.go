package placement

import "container/heap"

// ranking holds a value for each rank, and knows whose is least. Ties go to the lower rank.
type ranking struct {
	value []float64
	heap  []int // ranks; the early ones have small values
	at    []int // each rank's place in heap
}

func newRanking(values []float64) *ranking {
	r := &ranking{value: values, heap: make([]int, len(values)), at: make([]int, len(values))}
	for rank := range values {
		r.heap[rank], r.at[rank] = rank, rank
	}
	heap.Init(r)
	return r
}

func (r *ranking) least() int { return r.heap[0] }

func (r *ranking) add(rank int, amount float64) { r.set(rank, r.value[rank]+amount) }

func (r *ranking) set(rank int, value float64) {
	r.value[rank] = value
	heap.Fix(r, r.at[rank])
}

func (r *ranking) Len() int { return len(r.heap) }

func (r *ranking) Less(i, j int) bool {
	a, b := r.heap[i], r.heap[j]
	return r.value[a] < r.value[b] || r.value[a] == r.value[b] && a < b
}

func (r *ranking) Swap(i, j int) {
	r.heap[i], r.heap[j] = r.heap[j], r.heap[i]
	r.at[r.heap[i]], r.at[r.heap[j]] = i, j
}

// Push and Pop only complete heap.Interface: the set of ranks never changes.
func (*ranking) Push(any) { panic("placement: a ranking cannot grow") }
func (*ranking) Pop() any { panic("placement: a ranking cannot shrink") }
