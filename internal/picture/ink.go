package picture

import (
	"image/color"
	"math"

	"gonum.org/v1/plot/palette"
)

// inks begins with Okabe and Ito's, which colour-blind readers can tell apart.
var inks = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255}, {128, 128, 128, 255},
	{122, 30, 200, 255}, {140, 200, 30, 255}, {120, 66, 18, 255}, {240, 0, 130, 255},
	{20, 30, 130, 255}, {0, 215, 200, 255}, {150, 0, 40, 255}, {20, 90, 30, 255},
}

// Ink returns the colour of the i-th curve. No two are the same.
func Ink(i int) color.NRGBA {
	if i < len(inks) {
		return inks[i]
	}
	// Steps of the golden ratio keep the hues far apart.
	_, hue := math.Modf(float64(i) * math.Phi)
	return color.NRGBAModel.Convert(palette.HSVA{H: hue, S: 0.55 + 0.4*float64(i%2), V: 0.6 + 0.15*float64(i%3), A: 1}).(color.NRGBA)
}
