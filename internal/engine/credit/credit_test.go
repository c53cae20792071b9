package credit

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var small = Terms{Shared: 4 << 10, Spare: 10 << 10, Widest: 8 << 10}

// pair is both ends of one link, and what is between them.
type pair struct {
	Sender
	receiver Receiver
	held     []int
	grants   []Grant
}

func (p *pair) release(i int) {
	if p.receiver.Release(p.held[i]) {
		p.grants = append(p.grants, p.receiver.Renew())
	}
	p.held = slices.Delete(p.held, i, i+1)
}

func (p *pair) deliver() {
	p.Receive(p.grants[0])
	p.grants = p.grants[1:]
}

func (p *pair) settle() {
	for len(p.held) > 0 {
		p.release(0)
	}
	for len(p.grants) > 0 {
		p.deliver()
	}
}

func TestInAnyOrderMemoryIsBoundedAndShortMessagesPass(t *testing.T) {
	for seed := range uint64(50) {
		random, bank, pairs := rand.New(rand.NewPCG(seed, 1)), NewBank(small, 5), make([]pair, 4)
		for i := range pairs {
			pairs[i].Sender, pairs[i].receiver = bank.Open()
		}
		for range 2000 {
			p := &pairs[random.IntN(len(pairs))]
			cost := 1 + random.IntN(p.receiver.Window()/(1+random.IntN(8)))
			switch action := random.IntN(100); {
			case action < 50 && p.Short(cost) && p.Allows(cost):
				p.Spend(cost)
				p.held = append(p.held, cost)
			case action >= 50 && action < 75 && len(p.held) > 0:
				p.release(random.IntN(len(p.held)))
			case action >= 75 && action < 95 && len(p.grants) > 0:
				p.deliver()
			case action == 95 && bank.Widen(&p.receiver, cost):
				p.grants = append(p.grants, p.receiver.Renew())
			case action > 95:
				p.settle()
				longest := p.receiver.Window() / 2
				require.True(t, p.Short(longest) && !p.Short(longest+1) && p.Allows(longest), "seed %d", seed)
			}
			held, windows := 0, 0
			for _, cost := range p.held {
				held += cost
			}
			for i := range pairs {
				windows += pairs[i].receiver.Window()
			}
			if window := p.receiver.Window(); held > window || window > small.Widest || windows > small.Shared+small.Spare {
				t.Fatalf("seed %d: %d bytes are held in a window of %d, of %d in all", seed, held, window, windows)
			}
		}
	}
}

func TestAnOverdraftIsRepaidFirst(t *testing.T) {
	bank := NewBank(small, 5)
	s, r := bank.Open()
	s.Spend(1024)
	require.False(t, s.Allows(1))
	s.Receive(r.Overdraw(5000))
	require.True(t, s.Allows(5000))
	require.False(t, s.Allows(5001))

	require.False(t, r.Release(5000))
	require.Equal(t, s.Limit(), r.Renew().Limit)
	require.True(t, r.Release(256))
	require.Equal(t, s.Limit()+256, r.Renew().Limit)
}

func TestNegativeCostsUndo(t *testing.T) {
	bank := NewBank(small, 5)
	s, r := bank.Open()
	s.Spend(1000)
	s.Spend(-1000)
	require.True(t, s.Allows(1024))
	require.False(t, r.Release(-500))
	require.False(t, r.Release(500))
	require.True(t, r.Release(500))
}

func TestTheBankLendsWhatItHas(t *testing.T) {
	bank := NewBank(small, 5)
	_, first := bank.Open()
	_, second := bank.Open()
	require.True(t, bank.Widen(&first, 1<<20))
	require.Equal(t, small.Widest, first.Window())
	require.False(t, bank.Widen(&second, 1<<20))
	bank.Close(&first)
	require.True(t, bank.Widen(&second, 1<<20))

	bank = NewBank(small, 1<<20)
	s, _ := bank.Open()
	require.True(t, s.Allows(narrowest))
}
