package gpu_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/gpu"
	"github.com/tutti/tutti/runtime"
)

func Example() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		device, err := gpu.Open(ctx, world)
		if err != nil {
			return err // errors.Is(err, gpu.ErrNoGPU) where there is none
		}
		defer device.Close()
		x := []float32{float32(world.Rank()), 1}
		buffer, err := gpu.Upload(device, x)
		if err != nil {
			return err
		}
		if err := collective.AllreduceData(ctx, world, buffer, buffer, collective.Sum); err != nil {
			return err
		}
		if err := buffer.Download(x); err != nil || world.Rank() != 0 {
			return err
		}
		fmt.Println(x) // [6 4]
		return nil
	}, runtime.Ranks(4))
	if err != nil {
		log.Fatal(err)
	}
}
