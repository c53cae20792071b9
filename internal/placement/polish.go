package placement

import (
	"slices"
	"sort"
)

const (
	// Polishing looks at so many trades for each task, and so many more in all.
	effortPerTask, baseEffort = 64, 1 << 20
	// A step looks at so many of the heaviest rank's tasks, and at most so many partners.
	maxOffers, maxPartners = 32, 256
	// freeMove is the price of a trade that moves no more tasks than have moved already.
	freeMove = 0.1
	none     = -1
)

// trade gives a task of the heaviest rank to a partner, and perhaps takes a lighter one.
type trade struct {
	give, take, partner int
	merit               float64 // the load saved, over the price
}

type polisher struct {
	*state
	held    [][]int  // each rank's movable tasks, heaviest first
	negated *ranking // its least is the heaviest rank
	effort  int      // what is left
}

// polish lightens the heaviest rank by moves and swaps, until it meets the goal, no
// trade helps, or the effort is spent.
func (s *state) polish() {
	ranks := len(s.pinned)
	p := polisher{state: s, held: make([][]int, ranks), effort: baseEffort + effortPerTask*len(s.order)}
	negated := make([]float64, ranks)
	for rank := range negated {
		negated[rank] = -s.load(rank)
	}
	p.negated = newRanking(negated)
	if s.load(p.negated.least()) <= s.goal {
		return
	}
	for _, task := range s.order {
		p.held[s.to[task]] = append(p.held[s.to[task]], task)
	}
	// The more ranks need a step, the fewer partners a step can afford to compare.
	usual := min(ranks, max(4, 4096/ranks))
	for p.effort > 0 {
		heaviest := p.negated.least()
		if s.load(heaviest) <= s.goal {
			return
		}
		var best trade
		for i, partner := range s.loads.heap[:min(ranks, maxPartners)] {
			if i >= usual && best.merit > 0 {
				break
			}
			p.search(&best, heaviest, partner)
		}
		if best.merit == 0 {
			return
		}
		p.hand(best.give, best.partner)
		if best.take != none {
			p.hand(best.take, heaviest)
		}
	}
}

// search improves best with the trades that come closest to levelling two ranks.
func (p *polisher) search(best *trade, heaviest, partner int) {
	offers, half := p.held[heaviest], (p.load(heaviest)-p.load(partner))/2
	for i := len(offers) - 1; i >= 0 && half > 0; i -= 1 + len(offers)/maxOffers {
		give := offers[i]
		p.consider(best, trade{give: give, take: none, partner: partner})
		at := p.position(partner, p.tasks[give].Load-half)
		for _, take := range p.held[partner][max(at-2, 0):min(at+2, len(p.held[partner]))] {
			p.consider(best, trade{give: give, take: take, partner: partner})
		}
		p.effort--
	}
}

func (p *polisher) consider(best *trade, t trade) {
	from, shift := p.to[t.give], p.tasks[t.give].Load
	if t.take != none {
		shift -= p.tasks[t.take].Load
	}
	saved := p.load(from) - max(p.load(from)-shift, p.load(t.partner)+shift, p.goal)
	// A saving that may be a rounding error could be made for ever.
	if saved <= 1e-12*p.load(from) || saved/freeMove <= best.merit {
		return
	}
	price := p.price(t.give, t.partner)
	if t.take != none {
		price += p.price(t.take, from)
	}
	if t.merit = saved / (freeMove + max(price, 0)); t.merit > best.merit {
		*best = t
	}
}

// price is the change in the number of moved tasks, plus what traffic adds.
func (p *polisher) price(task, to int) (price float64) {
	switch p.tasks[task].Rank {
	case to:
		price = -1
	case p.to[task]:
		price = 1
	}
	if p.traffic != nil {
		p.effort -= len(p.traffic.links(task)) / 8
		price += p.traffic.price(p.to, task, to)
	}
	return price
}

// position returns the place of a rank's first task that is no heavier than load.
func (p *polisher) position(rank int, load float64) int {
	held := p.held[rank]
	return sort.Search(len(held), func(i int) bool { return p.tasks[held[i]].Load <= load })
}

func (p *polisher) hand(task, to int) {
	from := p.to[task]
	at := slices.Index(p.held[from], task)
	p.held[from] = slices.Delete(p.held[from], at, at+1)
	p.held[to] = slices.Insert(p.held[to], p.position(to, p.tasks[task].Load), task)
	p.effort -= (len(p.held[from]) + len(p.held[to])) / 64
	p.move(task, to)
	p.negated.set(from, -p.load(from))
	p.negated.set(to, -p.load(to))
}
