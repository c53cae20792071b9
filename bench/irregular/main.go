// Irregular times what irregular programs use, each beside what it is compared to, alternating
// within one launch. Start it on 2 ranks; under mpirun it also times MPI_Iprobe.
//
//	go build ./bench/irregular && mpirun -n 2 --bind-to core ./irregular
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"text/tabwriter"
	"time"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/runtime"
)

// contender is timed by loop, or else by calls of call, each of which stands for per operations.
type contender struct {
	name string
	per  int
	call func() error
	loop race.Loop
}

// contest compares its contenders with the first. An iteration makes batch calls.
type contest struct {
	name       string
	batch      int
	contenders func(context.Context, *runtime.Comm) ([]contender, error)
}

var contests = []contest{
	{"round trip", 200, roundTrips},
	{"empty poll", 10_000, emptyPolls},
	{"8 MiB send", 1, longSends},
	{"stream", 1, streams},
	{"call", 200, calls},
	{"hop", 200, hops},
	{"migrate 8 MiB", 1, migrations},
}

func main() {
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", only, "run the contests that match this regular expression")
	flag.Parse()
	mpi.RequestSingleThread()
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		if world.Size() != 2 {
			return errors.New("start 2 ranks")
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		for _, c := range contests {
			if !only.MatchString(c.name) {
				continue
			}
			if err := c.run(ctx, world, table); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		return table.Flush()
	}, runtime.Ranks(2))
	if err != nil {
		log.Fatal(err)
	}
}

func (c contest) run(ctx context.Context, world *runtime.Comm, table *tabwriter.Writer) error {
	contenders, err := c.contenders(ctx, world)
	if err != nil {
		return err
	}
	runners := make([]race.Runner, len(contenders))
	for i, one := range contenders {
		if runners[i] = (race.Runner{Loop: one.loop, Per: one.per}); one.loop == nil {
			runners[i].Loop = &race.GoLoop{Meeter: race.Ranks{Comm: world}, Rewrite: race.Nothing, Call: one.call}
		}
	}
	outcomes, err := race.Run(ctx, race.Ranks{Comm: world}, race.Rules{Budget: 300 * time.Millisecond, Warmups: 1, Batch: c.batch}, runners)
	for i := 0; i < len(outcomes) && world.Rank() == 0; i++ {
		_, median, _ := race.Quartiles(outcomes[i].Rounds)
		fmt.Fprintf(table, "%s\t%s\t%.1f ns\t%.2fx the time\n", c.name, contenders[i].name, median, outcomes[0].Speedup(outcomes[i]))
	}
	return err
}
