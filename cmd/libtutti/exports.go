//go:build cgo && linux && (amd64 || arm64)

package main

// #cgo LDFLAGS: -ldl
// #include "tutti.h"
import "C"

import (
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/preload"
	"github.com/tutti/tutti/internal/preload/rules"
	"github.com/tutti/tutti/internal/preload/tally"
)

// These fail to compile if C's enums and layouts are not Go's.
var (
	_ [rules.Functions]bool    = [C.FUNCTIONS]bool{}
	_ [rules.Communicator]bool = [C.WHY_COMMUNICATOR]bool{}
	_ [len(rules.Ops)]bool     = [C.OPS]bool{}
	_ [-preload.Declined]bool  = [-C.DECLINED]bool{}

	_ [unsafe.Offsetof(tally.Entry{}.Direct)]bool = [unsafe.Offsetof(C.struct_tally{}.direct)]bool{}
)

// rank is set within MPI_Init.
var rank *preload.Rank

//export tuttiStart
func tuttiStart(object, allgather C.uintptr_t, profiling C.bool) C.int {
	var code int32
	rank, code = preload.Start(preload.Hooks{
		Object: uintptr(object), Allgather: uintptr(allgather), Profiling: bool(profiling),
		Copy: uintptr(C.on_copy), Freed: uintptr(C.on_free), Finalizing: uintptr(C.on_finalize),
		SignedIn: func(rank int) bool { return bool(C.signed_in(C.int(rank))) },
	})
	if rank != nil {
		fillTables(&C.tables, rank.MPI)
	}
	return C.int(code)
}

func fillTables(t *C.struct_tables, g *mpi.Guest) {
	handle := func(name string) C.handle {
		h, _ := g.Handle(name) // every library has these
		return C.handle(h)
	}
	t.mask, t.type_size = C.handle(g.HandleMask()), C.uintptr_t(g.Function("Type_size_x"))
	t.in_place, t.null_comm, t.null_datatype = handle("MPI_IN_PLACE"), handle("MPI_COMM_NULL"), handle("MPI_DATATYPE_NULL")
	for i, op := range rules.Ops {
		t.ops[i] = handle(op.Name)
	}
	for _, d := range g.Datatypes() {
		var ops C.uint8_t
		for i, op := range rules.Ops {
			if rules.Reduces(d.Class, op.Kernel) {
				ops |= 1 << i
			}
		}
		C.add_datatype(C.handle(d.Handle), C.int(d.Size), C.uint8_t(preload.ElementOf(d)), ops)
	}
	t.refusal, t.profiling, t.on = C.uint8_t(rank.Refusal), rank.Profile != nil, true
}

//export tuttiAdopt
func tuttiAdopt(comm C.handle, out *C.struct_communicator) {
	if c := rank.Adopt(uintptr(comm)); c != nil {
		out.adopted, out.rank, out.size, out.refusal = unsafe.Pointer(c), C.int(c.Rank), C.int(c.Size), C.uint8_t(c.Refusal)
		out.sizes, out.unserved, out.gpu = (*C.uint64_t)(&c.Sizes[0]), C.WHY_SIZE, C.bool(c.Shape.GPU)
		out.tally = (*C.struct_tally)(unsafe.Pointer(c.Tally))
		out.one_host = c.Shape.Hosts == 1
		if c.Shape.Hosts > 1 {
			out.unserved = C.WHY_HOSTS
		}
	}
}

//export tuttiDrop
func tuttiDrop(comm C.handle) { rank.Drop(uintptr(comm)) }

//export tuttiTurn
func tuttiTurn(comm unsafe.Pointer) { (*preload.Comm)(comm).Turn() }

//export tuttiServe
func tuttiServe(c *C.struct_call, v *C.struct_verdict) C.int {
	var call preload.Call // filled in place, since copies of its parts stall the processor
	call.Function, call.Element, call.InPlace = rules.Function(c.function), preload.Element(v.element), bool(v.in_place)
	call.Root, call.Count, call.GPU = int(c.root), int(v.count), bool(v.gpu)
	setBuffer(&call.Send, &c.send)
	setBuffer(&call.Recv, &c.recv)
	if call.Function <= rules.Exscan {
		call.Op = rules.Ops[v.op].Kernel
	}
	return C.int((*preload.Comm)(v.comm).Serve(&call))
}

func setBuffer(to *preload.Buffer, from *C.struct_buffer) {
	if from.datatype == 0 {
		to.At = from.at
	} else {
		to.Datatype, to.Address, to.Count = uintptr(from.datatype), uintptr(from.at), int(from.count)
	}
}

//export tuttiNote
func tuttiNote(function C.int, reason C.uint8_t, nanoseconds C.int64_t) {
	rank.Profile.Note(rules.Function(function), rules.Reason(reason), time.Duration(nanoseconds))
}

//export tuttiFinish
func tuttiFinish() {
	if rank != nil {
		rank.Finish()
	}
}

// tuttiMakeRoom grows the stack on which Go runs the calling thread's calls to 1 MiB, for good.
// A signal handler of the program's runs on whatever stack it interrupts.
//
//export tuttiMakeRoom
func tuttiMakeRoom() { descend(9) }

//go:noinline
func descend(depth int) byte {
	var frame [64 << 10]byte
	if depth > 1 {
		frame[depth] = descend(depth - 1)
	}
	return frame[depth/2]
}
