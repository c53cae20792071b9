package gonumdata_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/datahandler/gonumdata"
	"github.com/tutti/tutti/datahandler/handlertest"
)

func ExampleVector() {
	m := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	column := gonumdata.Vector(m.ColView(1).(*mat.VecDense))
	column.Unpack(0, []float64{20, 50})
	fmt.Println(m.RawMatrix().Data)
	// Output: [1 20 3 4 50 6]
}

func ExampleMatrix() {
	m := mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9})
	corner := gonumdata.Matrix(m.Slice(1, 3, 0, 2).(*mat.Dense))
	corner.Unpack(0, []float64{0, 0, 0, 0})
	fmt.Println(m.RawMatrix().Data)
	// Output: [1 2 3 0 0 6 0 0 9]
}

func TestConformance(t *testing.T) {
	m := mat.NewDense(5, 100, nil)
	for name, h := range map[string]datahandler.Handler[float64]{
		"vector":       gonumdata.Vector(mat.NewVecDense(9, nil)),
		"empty vector": gonumdata.Vector(&mat.VecDense{}),
		"row":          gonumdata.Vector(m.RowView(2).(*mat.VecDense)),
		"column":       gonumdata.Vector(m.ColView(99).(*mat.VecDense)),
		"matrix":       gonumdata.Matrix(m),
		"empty matrix": gonumdata.Matrix(&mat.Dense{}),
		"narrow slice": gonumdata.Matrix(m.Slice(1, 4, 2, 5).(*mat.Dense)),
		"wide slice":   gonumdata.Matrix(m.Slice(1, 5, 2, 100).(*mat.Dense)),
	} {
		assert.NoError(t, handlertest.Check(h, func(i int) float64 { return float64(i) }), name)
	}
}

func TestContiguousMatrixIsOneRun(t *testing.T) {
	data := make([]float64, 6)
	run := gonumdata.Matrix(mat.NewDense(3, 2, data)).Run(0)
	assert.Len(t, run, 6)
	assert.Same(t, &data[0], &run[0])
}
