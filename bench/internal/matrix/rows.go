package matrix

import (
	"slices"
	"strings"
)

// start is how a row's ranks are started.
type start int

// The starts with an MPI library come first.
const (
	underEachMPI   start = iota
	throughEachMPI       // with all traffic through the library
	onTwoHosts
	underTuttiRun
	asGoroutines
)

// row is one benchmark command.
type row struct {
	name  string
	start start
	ranks int
	args  string
}

// section is one table, and perhaps a picture of some of its rows.
type section struct {
	title string
	rows  []row
	// timed, if set, adds a table of the times of the rows whose names start with it.
	timed   string
	picture *picture
}

type picture struct {
	name string
	// rows is how many of the section's first rows it shows.
	rows int
}

// Rows that are not the headline take fewer sizes or less time at each, so that
// the whole matrix takes minutes on two cores.
const (
	brief  = " --time 30ms"
	coarse = " --sizes 8,64,512,4K,16K,64K,256K,1M,4M,16M,64M" + brief
	sparse = " --sizes 8,4K,256K,16M" + brief
	apart  = " --place out"
)

func pairs(names, args string) (rows []row) {
	for name := range strings.FieldsSeq(names) {
		rows = append(rows, row{name, underEachMPI, 2, name + " --vs mpi" + args})
	}
	return rows
}

var sections = []section{
	{
		title: "Allreduce on two ranks", timed: "allreduce.",
		picture: &picture{"allreduce", 1},
		rows: []row{
			{"allreduce", underEachMPI, 2, "allreduce --vs mpi,link --time 60ms"},
			{"back-to-back", underEachMPI, 2, "allreduce --vs mpi -z 0" + coarse + apart},
			{"odd-lengths", underEachMPI, 2, "allreduce --vs mpi -b 12 -e 64M -f 3" + brief + apart},
			{"shared", underEachMPI, 2, "allreduce --via shared --vs mpi,memcpy -b 8M -f 2" + apart},
			{"handlers", underEachMPI, 2, "allreduce --via slice,handler,strided --vs mpi --sizes 4K,64K,1M,16M" + brief + apart},
		},
	},
	{
		title:   "More ranks",
		picture: &picture{"ranks", 3},
		rows: []row{
			{"ranks-3", underEachMPI, 3, "allreduce --vs mpi" + coarse + apart},
			{"ranks-4", underEachMPI, 4, "allreduce --vs mpi" + coarse + apart},
			{"ranks-8", underEachMPI, 8, "allreduce --vs mpi" + coarse + apart},
		},
	},
	{
		title:   "Other collectives and point-to-point",
		picture: &picture{"collectives", 8},
		rows: slices.Concat(
			pairs("reduce reduce-scatter broadcast allgather gather scatter alltoall pingpong", brief+apart),
			pairs("sendrecv scan exclusive-scan", coarse+apart),
			pairs("allgatherv gatherv scatterv alltoallv", sparse),
			pairs("barrier", ""),
			[]row{
				{"reduce-scatter-in-place", underEachMPI, 2, "reduce-scatter --vs mpi --place in" + sparse},
				{"allgather-in-place", underEachMPI, 2, "allgather --vs mpi --place in" + sparse},
			},
		),
	},
	{
		title: "Between hosts", timed: "through-allreduce.",
		rows: []row{
			{"through-allreduce", throughEachMPI, 2, "allreduce --vs mpi" + brief + apart},
			{"through-in-place", throughEachMPI, 2, "allreduce --vs mpi --place in" + coarse},
			{"through-objgroup", throughEachMPI, 2, "allreduce --via slice,objgroup --vs mpi -d int32" + sparse + apart},
			{"through-broadcast", throughEachMPI, 2, "broadcast --vs mpi" + coarse + apart},
			{"through-allgather", throughEachMPI, 2, "allgather --vs mpi" + coarse + apart},
			{"through-alltoall", throughEachMPI, 2, "alltoall --vs mpi" + coarse + apart},
			{"through-pingpong", throughEachMPI, 2, "pingpong --vs mpi" + coarse + apart},
			{"hosts-1-1", onTwoHosts, 2, "allreduce --vs mpi --time 100ms" + apart},
			{"hosts-2-2", onTwoHosts, 4, "allreduce --vs mpi --time 100ms" + apart},
		},
	},
	{
		title: "Types and ops",
		rows: []row{
			{"types", underEachMPI, 2, "allreduce --vs mpi -d int8,int64,double -o sum,max" + sparse + apart},
			{"types-own", underTuttiRun, 2, "allreduce --vs float-sum -d int8,int32,half,bfloat16,double -o sum,min,avg" + sparse + apart},
		},
	},
	{
		title: "Object groups",
		rows: slices.Concat(pairs("hop stream halo epoch", ""), []row{
			{"objgroup-2", underEachMPI, 2, "allreduce --via objgroup --vs mpi -d int32 --sizes 8" + apart},
			{"objgroup-large", underEachMPI, 2, "allreduce --via objgroup --vs mpi -d int32 --sizes 256K,1M,4M,16M" + apart},
		}),
	},
	{
		title: "Without MPI", timed: "start",
		rows: []row{
			{"start-goroutines", asGoroutines, 2, "allreduce --vs link" + brief + apart},
			{"start-processes", underTuttiRun, 2, "allreduce --vs link" + brief + apart},
		},
	},
}
