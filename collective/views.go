package collective

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/runtime"
)

// longestPacked is the most bytes whose copy stays in a core's cache beside the views.
const longestPacked = 256 << 10

// spares holds arrays that are aligned for any element.
var spares = sync.Pool{New: func() any { return new([]uint64) }}

// allreduceShortViews reduces a packed copy, which can take the fast path of slices. It
// declines any call that is long, or that may be invalid.
func allreduceShortViews[T any](ctx context.Context, c *runtime.Comm, dst, src *datahandler.View[T], op Op, opts []Option) (ran bool, err error) {
	layout, n := element.Of[T](), src.Len()
	if n != dst.Len() || layout.Err() != nil || n > longestPacked/max(layout.Size(), 1) {
		return false, nil
	}
	if src.Run(0) != nil && dst.Run(0) != nil { // the engine works on long runs where they lie
		return false, nil
	}
	if offset, block, overlap := datahandler.Overlap[T](src, dst); overlap && (!block || offset != 0) {
		return false, nil
	}
	spare := spares.Get().(*[]uint64)
	*spare = slices.Grow(*spare, n*layout.Size()/8+1)
	vector := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(*spare))), n) // T has no pointers
	src.Pack(vector, 0)
	if err = onSlices(ctx, c, schedule.Allreduce, vector, vector, op, 0, opts); err == nil {
		dst.Unpack(0, vector)
	}
	spares.Put(spare)
	return true, err
}
