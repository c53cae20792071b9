package collective

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// Op says how a reduction combines elements.
type Op typed.Op

// The built-in ops follow Go's arithmetic, and take named types too. 16-bit
// floats accumulate in float32 and round once.
var (
	// Sum adds numbers. Integers wrap.
	Sum = builtin(kernel.Sum)
	// StableSum is a Sum whose bits depend only on the values, not on their order, the
	// algorithm or the hosts. It adds floats in fixed point, down to 2^-96 of the largest
	// one's magnitude, and rounds once. See [Total] for ranks that have several values.
	StableSum = builtin(kernel.StableSum)
	// Prod multiplies numbers. Integers wrap.
	Prod = builtin(kernel.Prod)
	// Min is Go's min: NaN wins, and -0 is less than +0.
	Min = builtin(kernel.Min)
	// Max is Go's max: NaN wins, and +0 is greater than -0.
	Max = builtin(kernel.Max)
	// Avg is the mean. For integers it is exact, truncated toward zero.
	Avg = builtin(kernel.Avg)
	// And is bitwise for integers and logical for bool.
	And = builtin(kernel.And)
	// Or is bitwise for integers and logical for bool.
	Or = builtin(kernel.Or)
	// Xor is bitwise for integers and logical for bool.
	Xor = builtin(kernel.Xor)
	// MinLoc is Min of datahandler.Located values. Ties go to the lower index.
	MinLoc = builtin(kernel.MinLoc)
	// MaxLoc is Max of datahandler.Located values. Ties go to the lower index.
	MaxLoc = builtin(kernel.MaxLoc)
)

func builtin(code kernel.Op) Op { return Op(typed.Builtin(code)) }

// Func returns an op that calls combine, which must be associative and need not
// commute: left always comes from lower ranks than right. It may run on any of
// the rank's goroutines that is in the library, and must not call the library.
// A cancelled call still finishes combining the frames in hand, of up to 128 KiB each.
func Func[T any](combine func(left, right T) T) Op { return Op(typed.Func(combine)) }

// String returns the op's name, such as "Sum".
func (op Op) String() string { return typed.Op(op).Name() }

// Algorithm is a name and a schedule. Implement it to run an algorithm of your own.
type Algorithm = schedule.Algorithm

// The algorithms of allreduce. Package schedule has their costs, the other
// collectives that each serves, and more algorithms.
var (
	// RecursiveDoubling takes the fewest rounds, and sends whole vectors.
	RecursiveDoubling = schedule.RecursiveDoubling
	// Rabenseifner sends the fewest bytes, in twice the rounds. It gives the same
	// bits as RecursiveDoubling.
	Rabenseifner = schedule.Rabenseifner
	// Ring sends as few bytes, to one neighbour only, in two rounds for each rank.
	Ring = schedule.Ring
	// Tree reduces to one rank and broadcasts from there.
	Tree = schedule.Tree
	// Circulant is Träff's algorithm: Rabenseifner's costs at any number of ranks.
	Circulant = schedule.Circulant
)

// Option adjusts one call.
type Option typed.Option

// Using runs exactly the given algorithm, over all ranks. Without it the library
// chooses. An algorithm that is not built in goes through [schedule.Check] before
// its first use at each length; on over 256 ranks, and in the uneven collectives,
// only through [schedule.Schedule.Validate]. An allreduce that the check shows to
// round differently on different ranks is refused, unless its schedule declares
// RanksMayDiffer.
func Using(a Algorithm) Option { return Option(typed.Using(a)) }

// Key tells apart an object group's reductions that have the same handler, so
// that ranks may start them in different orders. Blocking calls ignore it.
func Key(n uint64) Option { return Option(typed.Key(n)) }

// Counts spares an uneven collective the exchange of its counts, where the caller knows
// them. They are the lengths that the call would return, one for each rank, or for
// [ScatterV] the counts that root gives. Either all ranks give the option or none; in
// [GatherV] its counts matter on root alone. A count that is not its sender's is a
// [runtime.ErrMismatch]. Other calls ignore it.
func Counts(recv []int) Option { return Option(typed.Counts(recv)) }

// LastAlgorithm names the algorithm of the latest collective on c, or reduction on
// one of its object groups.
func LastAlgorithm(c *runtime.Comm) string { return (*engine.Comm)(c).LastAlgorithm() }
