package picture

import (
	"image/color"
	"slices"
	"sync"
)

// inks begins with Okabe and Ito's, which colour-blind readers can tell apart.
var inks = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255}, {128, 128, 128, 255},
	{122, 30, 200, 255}, {140, 200, 30, 255}, {120, 66, 18, 255}, {240, 0, 130, 255},
	{20, 30, 130, 255}, {0, 215, 200, 255}, {150, 0, 40, 255}, {20, 90, 30, 255},
}

// Ink returns the colour of the i-th curve. The first 256 all differ.
func Ink(i int) color.NRGBA {
	if i < len(inks) {
		return inks[i]
	}
	return manyInks()[i%256]
}

// manyInks continues inks, each time with the colour that is farthest from those before it and from the paper.
var manyInks = sync.OnceValue(func() []color.NRGBA {
	const levels, step = 8, 31
	all, nearest := slices.Clone(inks), make([]int, levels*levels*levels)
	candidate := func(i int) color.NRGBA {
		return color.NRGBA{uint8(i % levels * step), uint8(i / levels % levels * step), uint8(i / levels / levels * step), 255}
	}
	for i := range nearest {
		nearest[i] = squaredDistance(candidate(i), color.NRGBA{255, 255, 255, 255}) / 6
	}
	for n := range 256 {
		if n == len(all) {
			all = append(all, candidate(slices.Index(nearest, slices.Max(nearest))))
		}
		for i := range nearest {
			nearest[i] = min(nearest[i], squaredDistance(candidate(i), all[n]))
		}
	}
	return all
})

func squaredDistance(a, b color.NRGBA) int {
	red, green, blue := int(a.R)-int(b.R), int(a.G)-int(b.G), int(a.B)-int(b.B)
	return red*red + green*green + blue*blue
}
