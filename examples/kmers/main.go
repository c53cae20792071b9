// Kmers counts the substrings of length k in DNA reads, in a hash table that is spread
// over the ranks. Streams carry the k-mers to their owners, and Call looks some up.
// The reads are drawn from a random genome, so the program needs no input.
//
//	go run ./examples/kmers -ranks 4
//	go build ./examples/kmers && mpirun -n 4 ./kmers -reads 1000000
package main

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

const readLength = 100

// sample is a set of reads, of which any rank can make any.
type sample struct {
	genome   string
	reads, k int
}

func newSample(bases, reads, k int) (sample, error) {
	if k < 1 || k > readLength || bases < readLength || reads < 0 {
		return sample{}, fmt.Errorf("k must be 1 to %d, the genome at least as long as that, and the reads 0 or more", readLength)
	}
	genome, random := make([]byte, bases), rand.New(rand.NewPCG(1, 1))
	for i := range genome {
		genome[i] = "ACGT"[random.IntN(4)]
	}
	return sample{string(genome), reads, k}, nil
}

func (s sample) read(i int) string {
	return s.genome[rand.NewPCG(2, uint64(i)).Uint64()%uint64(len(s.genome)-readLength+1):][:readLength]
}

// shard is one rank's part of the table.
type shard struct{ counts map[string]int }

// Add counts one occurrence.
func (s *shard) Add(_ context.Context, kmer string) error {
	s.counts[kmer]++
	return nil
}

// Count replies to a Call.
func (s *shard) Count(_ context.Context, kmer string) (int, error) { return s.counts[kmer], nil }

func owner(kmer string, ranks int) int { return int(crc32.ChecksumIEEE([]byte(kmer))) % ranks }

func main() {
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	bases := flag.Int("genome", 100_000, "length of the genome")
	reads := flag.Int("reads", 20_000, "number of reads")
	k := flag.Int("k", 21, "length of a k-mer")
	flag.Parse()
	s, err := newSample(*bases, *reads, *k)
	if err == nil {
		err = runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
			return run(ctx, world, s, os.Stdout)
		}, runtime.Ranks(*ranks))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm, s sample, out io.Writer) error {
	table, err := objgroup.New(ctx, world, "k-mers", &shard{map[string]int{}})
	if err != nil {
		return err
	}
	adding := objgroup.NewStream(table, (*shard).Add)
	err = world.Epoch(ctx, func(ctx context.Context) error {
		for i := world.Rank(); i < s.reads; i += world.Size() {
			for rest := s.read(i); len(rest) >= s.k; rest = rest[1:] {
				if err := adding.Send(ctx, owner(rest[:s.k], world.Size()), rest[:s.k]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}

	totals := []int{len(table.Local().counts), 0}
	for _, n := range table.Local().counts {
		totals[1] += n
	}
	if err := collective.Allreduce(ctx, world, totals, totals, collective.Sum); err != nil || world.Rank() != 0 {
		return err // a rank that has returned still answers calls
	}
	fmt.Fprintf(out, "%d distinct among %d\n", totals[0], totals[1])
	for i := range min(s.reads, 3) {
		kmer := s.read(i)[:s.k]
		n, err := objgroup.Call(ctx, table, owner(kmer, world.Size()), (*shard).Count, kmer)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, kmer, n)
	}
	return nil
}
