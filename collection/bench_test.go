package collection_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

type counter struct {
	Hits int
	Data []byte
}

func (c *counter) Hit(context.Context, int64) error { c.Hits++; return nil }

func BenchmarkSendWithinARank(b *testing.B) {
	ranktest.Run(b, 1, func(ctx context.Context, c *runtime.Comm) (err error) {
		p := spread[counter](b, ctx, c, 1, inTurn)
		for err == nil && b.Loop() {
			if err = collection.Send(ctx, p, 0, (*counter).Hit, 0); err == nil {
				_, err = c.Poll(ctx)
			}
		}
		return err
	})
}

func BenchmarkMigrate(b *testing.B) {
	for _, count := range []int{1, 128, 65536} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.SetBytes(8 << 20)
			ranktest.Run(b, 2, func(ctx context.Context, c *runtime.Comm) (err error) {
				p := spread[counter](b, ctx, c, count, func(int) int { return 0 })
				for _, e := range p.Local() {
					e.Data = make([]byte, 8<<20/count)
				}
				for i := 0; i < b.N && err == nil; i++ {
					err = c.Epoch(ctx, func(ctx context.Context) (err error) {
						for i := range p.Local() {
							err = errors.Join(err, p.Migrate(ctx, i, 1-c.Rank()))
						}
						return err
					})
				}
				return err
			})
		})
	}
}

func (c *counter) Summed(_ context.Context, sum []int64) error { c.Hits += int(sum[0]); return nil }

// Every element starts all of its reductions before any has ended.
func BenchmarkPipelinedAllreduce(b *testing.B) {
	const elements = 4
	for name, keys := range map[string]int{"one key": 1, "a key each": math.MaxInt} {
		for _, count := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				ranktest.Run(b, 2, func(ctx context.Context, c *runtime.Comm) (err error) {
					p := spread[counter](b, ctx, c, elements, inTurn)
					for i := 0; i < b.N && err == nil; i++ {
						err = c.Epoch(ctx, func(ctx context.Context) (err error) {
							for turn := range count {
								for i := range p.Local() {
									err = errors.Join(err, collection.Allreduce(ctx, p, i, (*counter).Summed, []int64{1}, collective.Sum, collective.Key(uint64(turn%keys))))
								}
							}
							return err
						})
					}
					return err
				})
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/reduction")
			})
		}
	}
}
