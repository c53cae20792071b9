// Package gonumdata presents gonum's vectors and matrices to collectives, without
// copying them. It is apart from datahandler so that only its users link gonum.
package gonumdata

import (
	"gonum.org/v1/gonum/mat"

	"github.com/tutti/tutti/datahandler"
)

// Vector returns a view of v, which may be a row, column or slice of something else.
func Vector(v *mat.VecDense) *datahandler.View[float64] {
	raw := v.RawVector()
	return view(raw.Data, []int{raw.N}, []int{raw.Inc})
}

// Matrix returns a row-major view of m, which may be a slice of a larger matrix.
func Matrix(m *mat.Dense) *datahandler.View[float64] {
	raw := m.RawMatrix()
	return view(raw.Data, []int{raw.Rows, raw.Cols}, []int{raw.Stride, 1})
}

// view panics, as gonum does, on a shape that only SetRawVector or SetRawMatrix can make.
func view(data []float64, shape, strides []int) *datahandler.View[float64] {
	v, err := datahandler.NewStrided(data, datahandler.RowMajor, shape, strides)
	if err != nil {
		panic(err)
	}
	return v
}
