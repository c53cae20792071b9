package balance_test

import (
	"fmt"
	"log"

	"github.com/tutti/tutti/balance"
)

// dealer deals the tasks out like cards.
type dealer struct{}

func (dealer) Name() string { return "dealer" }

func (dealer) Place(p balance.Problem) ([]int, error) {
	to := make([]int, len(p.Tasks))
	for i, t := range p.Tasks {
		to[i] = i % p.Ranks
		if t.Pinned {
			to[i] = t.Rank
		}
	}
	return to, nil
}

func ExampleSolve() {
	p := balance.Problem{Ranks: 2, Tasks: []balance.Task{{Load: 3}, {Load: 1}, {Load: 1}, {Load: 1, Pinned: true}}}
	for _, b := range []balance.Balancer{dealer{}, balance.Refine} {
		plan, err := balance.Solve(p, b)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %v, imbalance %.2f -> %.2f\n", b.Name(), plan.To, plan.Before, plan.After)
	}
	// Output:
	// dealer: [0 1 0 0], imbalance 1.00 -> 0.67
	// refine: [1 0 0 0], imbalance 1.00 -> 0.00
}
