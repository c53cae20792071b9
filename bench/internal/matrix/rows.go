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
	brief   = " --time 10ms"
	coarse  = " --sizes 8,32,128,256,1K,4K,16K,64K,256K,1M,4M,16M,64M" + brief
	upTo16M = " --sizes 8,64,512,4K,16K,64K,256K,1M,4M,16M" + brief
	short   = " --sizes 8,256,4K,64K,1M,16M" + brief
	sparse  = " --sizes 8,4K,256K,16M" + brief
	apart   = " --place out"
)

func pairs(names, args string) (rows []row) {
	for name := range strings.FieldsSeq(names) {
		rows = append(rows, row{name, underEachMPI, 2, name + args})
	}
	return rows
}

var sections = []section{
	{
		title: "Allreduce on two ranks", timed: "allreduce.",
		picture: &picture{"allreduce", 1},
		rows: []row{
			{"allreduce", underEachMPI, 2, "allreduce --vs mpi,link --time 20ms"},
			{"back-to-back", underEachMPI, 2, "allreduce --vs mpi -z 0" + upTo16M + apart},
			{"odd-lengths", underEachMPI, 2, "allreduce --vs mpi -b 12 -e 64M -f 3" + brief + apart},
			{"shared", underEachMPI, 2, "allreduce --via shared --vs mpi,memcpy --sizes 8M,32M" + brief + apart},
			{"handler", underEachMPI, 2, "allreduce --via handler --vs mpi" + sparse + apart},
			{"strided", underEachMPI, 2, "allreduce --via strided --vs mpi,mpi-packing" + short + apart},
		},
	},
	{
		title:   "More ranks",
		picture: &picture{"ranks", 3},
		rows: []row{
			{"ranks-3", underEachMPI, 3, "allreduce --vs mpi" + upTo16M + apart},
			{"ranks-4", underEachMPI, 4, "allreduce --vs mpi" + upTo16M + apart},
			{"ranks-8", underEachMPI, 8, "allreduce --vs mpi" + upTo16M + apart},
		},
	},
	{
		title:   "Other collectives and point-to-point",
		picture: &picture{"collectives", 8},
		rows: slices.Concat(
			pairs("reduce reduce-scatter", " --vs mpi"+coarse+apart),
			pairs("broadcast allgather gather scatter alltoall pingpong sendrecv", " --vs mpi,bare"+coarse+apart),
			pairs("scan exclusive-scan", " --vs mpi"+short+apart),
			pairs("allgatherv gatherv scatterv alltoallv", " --via slice,counted --vs mpi"+short),
			pairs("barrier", " --vs mpi"+brief),
			[]row{
				{"reduce-scatter-in-place", underEachMPI, 2, "reduce-scatter --vs mpi --place in" + sparse},
				{"allgather-in-place", underEachMPI, 2, "allgather --vs mpi --place in" + sparse},
			},
		),
	},
	{
		title: "Between hosts", timed: "through-allreduce.",
		rows: []row{
			{"through-allreduce", throughEachMPI, 2, "allreduce --vs mpi" + coarse + apart},
			{"through-in-place", throughEachMPI, 2, "allreduce --vs mpi --place in" + upTo16M},
			{"through-objgroup", throughEachMPI, 2, "allreduce --via slice,objgroup --vs mpi -d int32" + sparse + apart},
			{"through-broadcast", throughEachMPI, 2, "broadcast --vs mpi" + upTo16M + apart},
			{"through-allgather", throughEachMPI, 2, "allgather --vs mpi" + upTo16M + apart},
			{"through-alltoall", throughEachMPI, 2, "alltoall --vs mpi" + upTo16M + apart},
			{"through-pingpong", throughEachMPI, 2, "pingpong --vs mpi" + upTo16M + apart},
			{"hosts-1-1", onTwoHosts, 2, "allreduce --vs mpi" + coarse + apart},
			{"hosts-2-2", onTwoHosts, 4, "allreduce --vs mpi" + coarse + apart},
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
		rows: slices.Concat(pairs("hop stream halo epoch", " --vs mpi --time 30ms"), []row{
			{"objgroup-2", underEachMPI, 2, "allreduce --via objgroup --vs mpi -d int32 --sizes 8 --time 30ms" + apart},
			{"objgroup-large", underEachMPI, 2, "allreduce --via objgroup --vs mpi -d int32 --sizes 256K,1M,4M,16M" + brief + apart},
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
