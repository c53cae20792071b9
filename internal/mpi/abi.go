package mpi

import (
	"fmt"
	"strings"
)

// ABI says how a library spells its handles and constants.
type ABI int

const (
	// OpenMPI handles are the addresses of ompi_mpi_* symbols.
	OpenMPI ABI = iota
	// MPICH handles are 32-bit constants. Intel MPI and MVAPICH share them.
	MPICH
	// Standard is the ABI of MPI 5, whose handles are small pointer constants.
	Standard
)

func (a ABI) String() string {
	return [...]string{OpenMPI: "Open MPI ABI", MPICH: "MPICH ABI", Standard: "standard ABI"}[a]
}

// constants holds the plain values of one ABI's mpi.h.
type constants struct {
	anySource, anyTag int
	threadSerialized  int32
	threadMultiple    int32
	inPlace           uintptr
	ignoreStatus      uintptr // MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE
	handleWords       int     // the size of a handle, in units of 4 bytes
	// MPI_Status has this size, and MPI_SOURCE at this offset, followed by MPI_TAG.
	statusWords, sourceWord int
}

var constantsOf = [...]constants{
	OpenMPI: {
		anySource: -1, anyTag: -1, threadSerialized: 2, threadMultiple: 3, inPlace: 1, ignoreStatus: 0,
		handleWords: 2, statusWords: 6, sourceWord: 0,
	},
	MPICH: {
		anySource: -2, anyTag: -1, threadSerialized: 2, threadMultiple: 3, inPlace: ^uintptr(0), ignoreStatus: 1,
		handleWords: 1, statusWords: 5, sourceWord: 2,
	},
	Standard: {
		anySource: -1, anyTag: -2, threadSerialized: 2048, threadMultiple: 4096, inPlace: 1, ignoreStatus: 0,
		handleWords: 2, statusWords: 8, sourceWord: 0,
	},
}

// predefined is one predefined handle in each ABI.
type predefined struct {
	symbol          string
	mpich, standard uintptr
}

var handles = map[string]predefined{
	"MPI_COMM_WORLD":       {"ompi_mpi_comm_world", 0x44000000, 0x101},
	"MPI_COMM_NULL":        {"ompi_mpi_comm_null", 0x04000000, 0x100},
	"MPI_COMM_SELF":        {"ompi_mpi_comm_self", 0x44000001, 0x102},
	"MPI_DATATYPE_NULL":    {"ompi_mpi_datatype_null", 0x0c000000, 0x200},
	"MPI_PACKED":           {"ompi_mpi_packed", 0x4c00010f, 0x207},
	"MPI_ERRORS_RETURN":    {"ompi_mpi_errors_return", 0x54000001, 0x143},
	"MPI_REQUEST_NULL":     {"ompi_request_null", 0x2c000000, 0x180},
	"MPI_BYTE":             {"ompi_mpi_byte", 0x4c00010d, 0x247},
	"MPI_INT8_T":           {"ompi_mpi_int8_t", 0x4c000137, 0x240},
	"MPI_INT16_T":          {"ompi_mpi_int16_t", 0x4c000238, 0x248},
	"MPI_INT32_T":          {"ompi_mpi_int32_t", 0x4c000439, 0x250},
	"MPI_INT64_T":          {"ompi_mpi_int64_t", 0x4c00083a, 0x258},
	"MPI_UINT8_T":          {"ompi_mpi_uint8_t", 0x4c00013b, 0x241},
	"MPI_UINT16_T":         {"ompi_mpi_uint16_t", 0x4c00023c, 0x249},
	"MPI_UINT32_T":         {"ompi_mpi_uint32_t", 0x4c00043d, 0x251},
	"MPI_UINT64_T":         {"ompi_mpi_uint64_t", 0x4c00083e, 0x259},
	"MPI_FLOAT":            {"ompi_mpi_float", 0x4c00040a, 0x210},
	"MPI_DOUBLE":           {"ompi_mpi_double", 0x4c00080b, 0x214},
	"MPI_C_FLOAT_COMPLEX":  {"ompi_mpi_c_float_complex", 0x4c000840, 0x212},
	"MPI_C_DOUBLE_COMPLEX": {"ompi_mpi_c_double_complex", 0x4c001041, 0x216},
	"MPI_MAX":              {"ompi_mpi_op_max", 0x58000001, 0x23},
	"MPI_MIN":              {"ompi_mpi_op_min", 0x58000002, 0x22},
	"MPI_SUM":              {"ompi_mpi_op_sum", 0x58000003, 0x21},
	"MPI_PROD":             {"ompi_mpi_op_prod", 0x58000004, 0x24},
	"MPI_BAND":             {"ompi_mpi_op_band", 0x58000006, 0x28},
	"MPI_BOR":              {"ompi_mpi_op_bor", 0x58000008, 0x29},
	"MPI_BXOR":             {"ompi_mpi_op_bxor", 0x5800000a, 0x2a},
}

// Handle returns the value that this library's mpi.h gives to name: a
// fixed-width datatype, a reduction op, MPI_COMM_WORLD, MPI_IN_PLACE or
// MPI_STATUS_IGNORE.
func (l *Library) Handle(name string) (uintptr, error) {
	h, ok := handles[name]
	switch {
	case name == "MPI_IN_PLACE":
		return l.inPlace, nil
	case name == "MPI_STATUS_IGNORE":
		return l.ignoreStatus, nil
	case !ok:
		return 0, fmt.Errorf("the MPI binding has no handle %s", name)
	case l.ABI == MPICH:
		return h.mpich, nil
	case l.ABI == Standard:
		return h.standard, nil
	}
	return l.Symbol(h.symbol)
}

// identify sets the library's ABI and version. It needs no MPI_Init.
func (l *Library) identify() error {
	l.Version = shortVersion(l.versionText())

	// A library built for its own ABI reports version -1 of the standard one.
	major := new(int32)
	if fn, err := l.Symbol("MPI_Abi_get_version"); err == nil {
		l.call(fn, address(major), address(&l.out[0]))
	}
	_, noOpenMPI := l.Symbol("ompi_mpi_comm_world")
	switch {
	case *major == 1:
		l.ABI = Standard
	case *major > 1:
		return fmt.Errorf("%s has version %d of the standard MPI ABI; tutti knows version 1", l.Path, *major)
	case noOpenMPI == nil:
		l.ABI = OpenMPI
	default:
		l.ABI = MPICH
	}
	l.constants = constantsOf[l.ABI]
	return nil
}

// versionText returns all that the library says of itself. The caller holds the lock.
func (l *Library) versionText() string {
	const maxVersionString = 8192
	text := make([]byte, maxVersionString)
	l.call(l.fn.getLibraryVersion, address(&text[0]), address(&l.out[0]))
	return cString(text)
}

// shortVersion reduces MPI_Get_library_version's text to a name and a number.
func shortVersion(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	line, _, _ = strings.Cut(line, ",")
	line, _, _ = strings.Cut(line, " for ")
	line = strings.NewReplacer("Version:", "", "Version", "", " :", "", "(R)", "", " Library", "", "MPI v", "MPI ").Replace(line)
	return strings.Join(strings.Fields(line), " ")
}
