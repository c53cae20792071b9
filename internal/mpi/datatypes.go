package mpi

// Class is what a predefined datatype holds.
type Class uint8

// The classes. MPI has no arithmetic on Text, and only bitwise ops on Bits.
const (
	Text Class = iota
	Bits
	Signed
	Unsigned
	Real
	Complex
)

// Datatype is a predefined datatype without gaps.
type Datatype struct {
	Handle uintptr
	Class  Class
	Size   int
}

// The standard ABI leaves the size of Fortran's default kinds open, so they have no handle here.
var datatypes = []struct {
	predefined
	class Class
	size  int
}{
	{handles["MPI_BYTE"], Bits, 1},
	{handles["MPI_PACKED"], Text, 1},
	{handles["MPI_INT8_T"], Signed, 1},
	{handles["MPI_INT16_T"], Signed, 2},
	{handles["MPI_INT32_T"], Signed, 4},
	{handles["MPI_INT64_T"], Signed, 8},
	{handles["MPI_UINT8_T"], Unsigned, 1},
	{handles["MPI_UINT16_T"], Unsigned, 2},
	{handles["MPI_UINT32_T"], Unsigned, 4},
	{handles["MPI_UINT64_T"], Unsigned, 8},
	{handles["MPI_FLOAT"], Real, 4},
	{handles["MPI_DOUBLE"], Real, 8},
	{handles["MPI_C_FLOAT_COMPLEX"], Complex, 8},
	{handles["MPI_C_DOUBLE_COMPLEX"], Complex, 16},
	{predefined{"ompi_mpi_char", 0x4c000101, 0x243}, Text, 1},
	{predefined{"ompi_mpi_c_bool", 0x4c00013f, 0x238}, Text, 1},
	{predefined{"ompi_mpi_signed_char", 0x4c000118, 0x244}, Signed, 1},
	{predefined{"ompi_mpi_short", 0x4c000203, 0x208}, Signed, 2},
	{predefined{"ompi_mpi_int", 0x4c000405, 0x209}, Signed, 4},
	{predefined{"ompi_mpi_long", 0x4c000807, 0x20a}, Signed, 8},
	{predefined{"ompi_mpi_long_long_int", 0x4c000809, 0x20b}, Signed, 8},
	{predefined{"ompi_mpi_unsigned_char", 0x4c000102, 0x245}, Unsigned, 1},
	{predefined{"ompi_mpi_unsigned_short", 0x4c000204, 0x20c}, Unsigned, 2},
	{predefined{"ompi_mpi_unsigned", 0x4c000406, 0x20d}, Unsigned, 4},
	{predefined{"ompi_mpi_unsigned_long", 0x4c000808, 0x20e}, Unsigned, 8},
	{predefined{"ompi_mpi_unsigned_long_long", 0x4c000819, 0x20f}, Unsigned, 8},
	{predefined{"ompi_mpi_character", 0x4c00011a, 0x21e}, Text, 1},
	{predefined{"ompi_mpi_logical", 0x4c00041d, 0}, Text, 4},
	{predefined{"ompi_mpi_integer", 0x4c00041b, 0}, Signed, 4},
	{predefined{"ompi_mpi_integer4", 0x4c000430, 0x2d1}, Signed, 4},
	{predefined{"ompi_mpi_integer8", 0x4c000831, 0x2d9}, Signed, 8},
	{predefined{"ompi_mpi_real", 0x4c00041c, 0}, Real, 4},
	{predefined{"ompi_mpi_real4", 0x4c000427, 0x2d2}, Real, 4},
	{predefined{"ompi_mpi_real8", 0x4c000829, 0x2da}, Real, 8},
	{predefined{"ompi_mpi_dblprec", 0x4c00081f, 0}, Real, 8},
	{predefined{"ompi_mpi_cplex", 0x4c00081e, 0}, Complex, 8},
	{predefined{"ompi_mpi_dblcplex", 0x4c001022, 0}, Complex, 16},
}

// Datatypes returns those that the library has, at their usual sizes.
func (g *Guest) Datatypes() (all []Datatype) {
	for _, d := range datatypes {
		handle := d.standard
		switch g.ABI {
		case MPICH: // the size is part of the handle
			handle = d.mpich
		case OpenMPI:
			size := new(int32)
			if handle, _ = g.Symbol(d.symbol); handle == 0 || g.do("Type_size", handle, address(size)) != nil || int(*size) != d.size {
				continue
			}
		case Standard:
		}
		if handle != 0 {
			all = append(all, Datatype{handle, d.class, d.size})
		}
	}
	return all
}

// Dense reports whether a datatype is known to lie in memory as MPI would pack it: it is a
// predefined one without gaps, or made of such by MPI_Type_contiguous and MPI_Type_dup.
func (g *Guest) Dense(datatype uintptr) bool {
	switch g.combiner(datatype) {
	case named:
		size := new(int32)
		extent, err := g.Extent(datatype)
		return err == nil && g.do("Type_size", datatype, address(size)) == nil && int(*size) == extent
	case dup, contiguous:
		out := new(struct{ count, displacement, part uintptr })
		integers := uintptr(g.combiner(datatype) - dup)
		if g.do("Type_get_contents", datatype, integers, 0, 1, address(&out.count), address(&out.displacement), address(&out.part)) != nil {
			return false
		}
		dense := g.Dense(out.part)
		if !g.predefined(out.part) {
			_ = g.do("Type_free", address(&out.part))
		}
		return dense
	default:
		return false
	}
}

// predefined reports whether a datatype must not be freed.
func (g *Guest) predefined(datatype uintptr) bool {
	c, f90 := g.combiner(datatype), [...]int32{OpenMPI: 14, MPICH: 14, Standard: 12}[g.ABI]
	return c == named || c >= f90 && c < f90+3 // the real, complex and integer of MPI_Type_create_f90_*
}

// MPI's combiners, counted from MPI_COMBINER_NAMED.
const (
	unknownCombiner = iota - 1
	named
	dup
	contiguous
)

func (g *Guest) combiner(datatype uintptr) int32 {
	out := new(struct {
		integers, addresses, large, parts int64
		combiner                          int32
	})
	name, args := "Type_get_envelope", []uintptr{datatype, address(&out.integers), address(&out.addresses)}
	if g.pmpi[name+"_c"] != 0 { // the plain form refuses a type that has large counts
		name, args = name+"_c", append(args, address(&out.large))
	}
	if g.do(name, append(args, address(&out.parts), address(&out.combiner))...) != nil || out.large > 0 {
		return unknownCombiner
	}
	return out.combiner - [...]int32{OpenMPI: 0, MPICH: 1, Standard: 101}[g.ABI]
}
