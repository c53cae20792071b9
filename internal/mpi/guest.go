package mpi

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"sync"

	"github.com/tutti/tutti/internal/ccall"
)

// Guest is the MPI library of a program in another language. Its methods are called on a
// thread that the program has lent by calling MPI, so they obey its thread level without a lock.
type Guest struct {
	*Library
	// Private is a copy of the world.
	Private *Comm

	pmpi   map[string]uintptr
	iprobe uintptr
	packed uintptr
	// converting keeps one thread's message to itself from another's.
	converting sync.Mutex
}

var guestCalls = []string{
	"Comm_test_inter", "Comm_group", "Comm_rank", "Comm_size", "Group_translate_ranks", "Group_free", "Isend", "Recv", "Wait",
	"Comm_create_keyval", "Comm_set_attr", "Comm_call_errhandler", "Add_error_class", "Add_error_code", "Add_error_string",
	"Type_size", "Type_size_x", "Type_get_extent", "Type_get_envelope", "Type_get_contents", "Type_free", "Sendrecv", "Iprobe",
}

var mpichFamily = regexp.MustCompile(`MPICH|Intel|MVAPICH`)

// Visit binds the initialised library that a handle from dlopen reaches. It does not communicate.
// allgather is that library's own PMPI_Allgather, for which a lookup would find the preloaded library's.
func Visit(object, allgather uintptr) (*Guest, error) {
	l, err := bind(object)
	if err != nil {
		return nil, err
	}
	if l.ABI == MPICH && !mpichFamily.MatchString(l.Version) {
		return nil, fmt.Errorf("the ABI of %s is unknown", l.Version)
	}
	g := &Guest{Library: l, pmpi: map[string]uintptr{"Allgather": allgather}}
	for _, name := range guestCalls {
		if g.pmpi[name], err = l.Symbol("PMPI_" + name); err != nil {
			return nil, err
		}
	}
	g.pmpi["Type_get_envelope_c"], _ = l.Symbol("PMPI_Type_get_envelope_c") // of MPI 4
	g.iprobe = g.pmpi["Iprobe"]
	g.packed, err = l.Handle("MPI_PACKED")
	return g, err
}

// Function returns the address of a call that Visit has looked up, named without its prefix.
func (g *Guest) Function(name string) uintptr { return g.pmpi[name] }

// HandleMask covers the bits of a register that hold a handle.
func (g *Guest) HandleMask() uint64 { return ^uint64(0) >> (64 - 32*g.handleWords) }

func (g *Guest) do(name string, args ...uintptr) error {
	if code := int32(callC(g.pmpi[name], args)); code != 0 {
		return fmt.Errorf("MPI_%s failed with code %d", name, code)
	}
	return nil
}

// Place returns the caller's rank in a communicator, and its size.
func (g *Guest) Place(comm uintptr) (rank, size int, err error) {
	out := new([2]int32)
	err = errors.Join(g.do("Comm_rank", comm, address(&out[0])), g.do("Comm_size", comm, address(&out[1])))
	return int(out[0]), int(out[1]), err
}

// IsInter reports whether comm is an inter-communicator.
func (g *Guest) IsInter(comm uintptr) (bool, error) {
	flag := new(int32)
	err := g.do("Comm_test_inter", comm, address(flag))
	return *flag != 0, err
}

// WorldRanks returns the world rank of each of comm's members. It is negative for one of another world.
func (g *Guest) WorldRanks(comm uintptr, size int) ([]int32, error) {
	groups, from, to := new([2]uintptr), make([]int32, size), make([]int32, size)
	for i := range from {
		from[i] = int32(i)
	}
	for i, c := range []uintptr{comm, g.world} {
		if err := g.do("Comm_group", c, address(&groups[i])); err != nil {
			return nil, err
		}
	}
	defer runtime.KeepAlive(from)
	defer runtime.KeepAlive(groups)
	return to, errors.Join(g.do("Group_translate_ranks", groups[0], uintptr(size), address(&from[0]), groups[1], address(&to[0])),
		g.do("Group_free", address(&groups[0])), g.do("Group_free", address(&groups[1])))
}

// Allgather returns the blocks of comm's ranks, in order. It is collective. It blocks, since a
// non-blocking one would race with the steps of a pending MPI_Comm_idup in Open MPI.
func (g *Guest) Allgather(comm uintptr, size int, block []byte) ([]byte, error) {
	all, length := Alloc((size+1)*len(block)), uintptr(len(block))
	defer Free(all)
	copy(all, block)
	err := g.do("Allgather", address(&all[0]), length, g.byteType, address(&all[length]), length, g.byteType, comm)
	return slices.Clone(all[length:]), err
}

// Keyval is a kind of attribute of communicators.
type Keyval int32

// NewKeyval returns one with the given C callbacks.
func (g *Guest) NewKeyval(onCopy, onDelete uintptr) (Keyval, error) {
	key := new(Keyval)
	err := g.do("Comm_create_keyval", onCopy, onDelete, address(key), 0)
	return *key, err
}

// Mark gives comm an attribute, whose callback then tells when it is freed.
func (g *Guest) Mark(comm uintptr, key Keyval) error {
	return g.do("Comm_set_attr", comm, uintptr(key), 0)
}

// losesStrings matches the libraries that keep an added code's string only in an added class.
var losesStrings = regexp.MustCompile(`^(MPICH [34]|MVAPICH)`)

// NewErrorCode returns a code whose string is as much of text as every library keeps. Its class
// is MPI_ERR_OTHER where that is possible.
func (g *Guest) NewErrorCode(text string) int32 {
	const longest = 254
	class := int32(16)
	if g.ABI == MPICH {
		class = 15
	}
	if added := new(int32); losesStrings.MatchString(g.Version) && g.do("Add_error_class", address(added)) == nil {
		class = *added
	}
	code, message := new(int32), append([]byte(text[:min(len(text), longest)]), 0)
	defer runtime.KeepAlive(message)
	if g.do("Add_error_code", uintptr(class), address(code)) != nil || g.do("Add_error_string", uintptr(*code), address(&message[0])) != nil {
		return class
	}
	return *code
}

// Raise calls comm's error handler, which need not return.
func (g *Guest) Raise(comm uintptr, code int32) {
	_ = g.do("Comm_call_errhandler", comm, uintptr(code)) // the caller returns code either way
}

// The tags on the private communicator.
const convertTag, unusedTag = 0, 1

type probe struct {
	frame ccall.Frame
	flag  int32
}

var probes = sync.Pool{New: func() any { return new(probe) }}

// Progress advances the program's pending transfers.
func (g *Guest) Progress() {
	p, _ := probes.Get().(*probe)
	p.frame.Function = g.iprobe
	copy(p.frame.Arguments[:], []uintptr{uintptr(g.anySource), unusedTag, g.Private.Handle, address(&p.flag), g.ignoreStatus})
	p.frame.Call()
	probes.Put(p)
}

// Extent returns the distance between a datatype's elements.
func (g *Guest) Extent(datatype uintptr) (int, error) {
	out := new([2]int)
	err := g.do("Type_get_extent", datatype, address(&out[0]), address(&out[1]))
	return out[1], err
}

// Pack fills packed, of under 2 GiB, with count elements at an address of the program's.
func (g *Guest) Pack(packed []byte, at uintptr, count int, datatype uintptr) error {
	defer runtime.KeepAlive(packed)
	return g.convert(at, count, datatype, address(&packed[0]), len(packed), g.packed)
}

// Unpack is the inverse of Pack.
func (g *Guest) Unpack(packed []byte, at uintptr, count int, datatype uintptr) error {
	defer runtime.KeepAlive(packed)
	return g.convert(address(&packed[0]), len(packed), g.packed, at, count, datatype)
}

// convert sends the rank a message, since some libraries' MPI_Pack refuses MPI_BOTTOM.
func (g *Guest) convert(from uintptr, fromCount int, fromType, to uintptr, toCount int, toType uintptr) error {
	g.converting.Lock()
	defer g.converting.Unlock()
	self := uintptr(g.Private.Rank)
	return g.do("Sendrecv", from, uintptr(fromCount), fromType, self, convertTag,
		to, uintptr(toCount), toType, self, convertTag, g.Private.Handle, g.ignoreStatus)
}
