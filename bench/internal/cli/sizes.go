package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti/tutti/bench/internal/result"
)

const (
	maxSize  = 1 << 40
	maxSizes = 100_000
)

// size is a flag that holds a number of bytes.
type size int

var sizeSyntax = regexp.MustCompile(`(?i)^\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])i?)?B?\s*$`)

// Set reads nccl-tests' sizes, whose K, M and G are powers of 1,024.
func (s *size) Set(text string) error {
	parts := sizeSyntax.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("a size is a number, with K, M or G after it for a power of 1,024")
	}
	bytes, _ := strconv.ParseFloat(parts[1], 64)
	if unit := strings.ToUpper(parts[2]); unit != "" {
		bytes *= float64(uint64(1) << (10 * (1 + strings.Index("KMGT", unit))))
	}
	if bytes > maxSize {
		return errors.New("the largest size is 1T")
	}
	*s = size(bytes)
	return nil
}

func (s *size) String() string { return result.Size(int(*s)) }
func (*size) Type() string     { return "size" }

// sizeFlags are the flags that list the sizes of a sweep.
type sizeFlags struct {
	set            *pflag.FlagSet
	min, max, step size
	factor         float64
	listed         []string
}

func (f *sizeFlags) register(set *pflag.FlagSet) {
	*f = sizeFlags{set: set, min: 8, max: 64 << 20, step: 1 << 20}
	set.VarP(&f.min, "minbytes", "b", "smallest size")
	set.VarP(&f.max, "maxbytes", "e", "largest size")
	set.VarP(&f.step, "stepbytes", "i", "increment between sizes, where -b and -e come without -f")
	set.Float64VarP(&f.factor, "stepfactor", "f", 2, "factor between sizes")
	set.StringSliceVar(&f.listed, "sizes", nil, "a rising list of sizes, instead of a range")
}

func (f *sizeFlags) given() bool {
	return f.set.Changed("minbytes") || f.set.Changed("maxbytes") || f.set.Changed("sizes")
}

// linear reports whether sizes rise by the increment, as they do in nccl-tests without -f.
func (f *sizeFlags) linear() bool {
	if f.set.Changed("stepfactor") {
		return f.factor == 1
	}
	return f.set.Changed("stepbytes") || f.set.Changed("minbytes") && f.set.Changed("maxbytes")
}

func (f *sizeFlags) sizes() (sizes []int, err error) {
	if len(f.listed) > 0 {
		return parseSizes(f.listed)
	}
	low, high := int(f.min), int(f.max)
	switch {
	case !f.set.Changed("maxbytes"):
		high = max(low, high)
	case !f.set.Changed("minbytes"):
		low = min(low, high)
	}
	switch {
	case low > high:
		return nil, fmt.Errorf("-b is %v, above the %v of -e", &f.min, &f.max)
	case !(f.factor >= 1 && f.factor <= maxSize):
		return nil, fmt.Errorf("-f is %g: it must be at least 1, and finite", f.factor)
	case f.linear() && f.step == 0:
		return nil, errors.New("-i must be at least 1")
	}
	for bytes := low; bytes <= high; bytes = f.after(bytes) {
		if sizes = append(sizes, bytes); len(sizes) > maxSizes {
			return nil, fmt.Errorf("the sweep has over %d sizes: raise -i or -f", maxSizes)
		}
	}
	return sizes, nil
}

func (f *sizeFlags) after(bytes int) int {
	if f.linear() {
		return bytes + int(f.step)
	}
	return max(bytes+1, int(min(float64(bytes)*f.factor, 2*maxSize)))
}

func parseSizes(texts []string) (sizes []int, err error) {
	for _, text := range texts {
		var s size
		if err := s.Set(text); err != nil {
			return nil, fmt.Errorf("--sizes has %q: %w", text, err)
		}
		if len(sizes) > 0 && int(s) <= sizes[len(sizes)-1] {
			return nil, fmt.Errorf("--sizes must rise, but %s does not", text)
		}
		sizes = append(sizes, int(s))
	}
	return sizes, nil
}
