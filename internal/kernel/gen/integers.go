package main

import "github.com/mmcloughlin/avo/build"

func integerRoutines() []routine {
	const all = "Bool Int8 Int16 Int32 Int64 Uint8 Uint16 Uint32 Uint64"
	return []routine{
		single("andBits", "And", all, build.VANDPS),
		single("orBits", "Or", all, build.VORPS),
		single("xorBits", "Xor", all, build.VXORPS),

		single("sum8", "Sum", "Int8 Uint8", build.VPADDB),
		single("sum16", "Sum", "Int16 Uint16", build.VPADDW),
		single("sum32", "Sum", "Int32 Uint32", build.VPADDD),
		single("sum64", "Sum", "Int64 Uint64", build.VPADDQ),
		single("sum32", "Avg", "Int8 Uint8", build.VPADDD),
		single("sum64", "Avg", "Int16 Uint16 Int32 Uint32", build.VPADDQ),

		lanewise("prod8", combine, "Prod", "Int8 Uint8", prod8),
		single("prod16", "Prod", "Int16 Uint16", build.VPMULLW),
		single("prod32", "Prod", "Int32 Uint32", build.VPMULLD),
		lanewise("prod64", combine, "Prod", "Int64 Uint64", prod64),

		single("minInt8", "Min", "Int8", build.VPMINSB),
		single("maxInt8", "Max", "Int8", build.VPMAXSB),
		single("minUint8", "Min", "Uint8", build.VPMINUB),
		single("maxUint8", "Max", "Uint8", build.VPMAXUB),
		single("minInt16", "Min", "Int16", build.VPMINSW),
		single("maxInt16", "Max", "Int16", build.VPMAXSW),
		single("minUint16", "Min", "Uint16", build.VPMINUW),
		single("maxUint16", "Max", "Uint16", build.VPMAXUW),
		single("minInt32", "Min", "Int32", build.VPMINSD),
		single("maxInt32", "Max", "Int32", build.VPMAXSD),
		single("minUint32", "Min", "Uint32", build.VPMINUD),
		single("maxUint32", "Max", "Uint32", build.VPMAXUD),
		extreme64("Min", "Int64", build.VPMINSQ),
		extreme64("Max", "Int64", build.VPMAXSQ),
		extreme64("Min", "Uint64", build.VPMINUQ),
		extreme64("Max", "Uint64", build.VPMAXUQ),
	}
}

// prod8 multiplies the even and the odd bytes apart, in 16-bit lanes.
func prod8(v isa) binary {
	low := v.splat(0xff, 16)
	return func(a, b vector) vector {
		even := v.and(v.do(build.VPMULLW, a, b), low)
		odd := v.do(build.VPMULLW, v.shift(build.VPSRLW, a, 8), v.clear(b, low))
		return v.or(even, odd)
	}
}

// prod64 builds the product from 32-bit halves where there is no instruction for it.
func prod64(v isa) binary {
	return func(a, b vector) vector {
		if v == avx512 {
			return v.do(build.VPMULLQ, a, b)
		}
		cross := v.do(build.VPADDQ,
			v.do(build.VPMULUDQ, v.shift(build.VPSRLQ, a, 32), b),
			v.do(build.VPMULUDQ, v.shift(build.VPSRLQ, b, 32), a))
		return v.do(build.VPADDQ, v.do(build.VPMULUDQ, a, b), v.shift(build.VPSLLQ, cross, 32))
	}
}

// extreme64 is one instruction in AVX-512. AVX2 has only a signed comparison.
func extreme64(op, typ string, native instruction) routine {
	return lanewise(lower(op)+typ, combine, op, typ, func(v isa) binary {
		if v == avx512 {
			return func(a, b vector) vector { return v.do(native, a, b) }
		}
		signed := func(a vector) vector { return a }
		if typ == "Uint64" {
			top := v.splat(1<<63, 64)
			signed = func(a vector) vector { return v.xor(a, top) }
		}
		return func(a, b vector) vector {
			above := v.greater(signed(a), signed(b))
			if op == "Min" {
				return v.choose(above, b, a)
			}
			return v.choose(above, a, b)
		}
	})
}
