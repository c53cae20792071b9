package datahandler_test

import (
	"fmt"
	"log"

	"github.com/tutti/tutti/datahandler"
)

func ExampleView() {
	grid, err := datahandler.NewView(make([]int, 12), datahandler.RowMajor, 3, 4)
	if err != nil {
		log.Fatal(err)
	}
	*grid.Elem(1, 3) = 7
	edge := grid.Index(1, 3)                   // the last column
	interior := grid.Sub(0, 1, 2).Sub(1, 1, 3) // without the border
	fmt.Println(edge.Len(), edge.At(1), interior.Shape())
	// Output: 3 7 [1 2]
}

func ExampleConcatSlices() {
	weights, biases := []float32{1, 2, 3}, []float32{4}
	bucket, err := datahandler.ConcatSlices(weights, biases)
	if err != nil {
		log.Fatal(err)
	}
	bucket.Unpack(2, []float32{30, 40})
	fmt.Println(weights, biases)
	// Output: [1 2 30] [40]
}

func ExampleOverlap() {
	x := make(datahandler.Slice[int], 8)
	fmt.Println(datahandler.Overlap(x, x[2:4]))
	fmt.Println(datahandler.Overlap(x[1:], x[:7]))
	// Output:
	// 2 true true
	// 0 false true
}

func ExampleNewBFloat16() {
	fmt.Println(datahandler.NewBFloat16(257), datahandler.NewBFloat16(259))
	// Output: 256 260
}
