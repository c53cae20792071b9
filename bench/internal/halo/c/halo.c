/* The competitor: the usual ways to fill the halo of a periodic n^3 block with subarray
 * types. Ranks are stacked along the first axis, as package grid stacks them here. */
#include <mpi.h>
#include <stdint.h>
#include <string.h>

enum { all_at_once, persistent, neighbourhood, by_axis, by_axis_at_once, by_axis_backward, by_axis_backward_at_once, by_hand };

static double *cells;
static int edge;
static MPI_Comm comm, graph;
/* Direction d sends out[d] to to[d], and receives in[d] from from[d]. */
static MPI_Datatype out[26], in[26], face_out[12], face_in[12];
static int to[26], from[26], face_to[12], face_from[12], ones[26];
static MPI_Aint zeros[26];
static MPI_Request kept[52];

/* The cells that go in a direction, or the halo that they arrive in. The axes that are
 * bits of whole include their halo. */
static MPI_Datatype box(int n, const int step[3], int whole, int halo) {
	int sizes[3], extents[3], starts[3];
	for (int a = 0; a < 3; a++) {
		sizes[a] = n + 2;
		extents[a] = step[a] ? 1 : whole >> a & 1 ? n + 2 : n;
		starts[a] = step[a] > 0 ? (halo ? 0 : n) : step[a] < 0 ? (halo ? n + 1 : 1) : !(whole >> a & 1);
	}
	MPI_Datatype type;
	MPI_Type_create_subarray(3, sizes, extents, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
	MPI_Type_commit(&type);
	return type;
}

int halo_open(double *block, intptr_t n) {
	int rank, size, d = 0;
	cells = block, edge = n;
	MPI_Comm_dup(MPI_COMM_WORLD, &comm);
	MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &size);
	for (int i = 0; i < 27; i++) {
		int step[3] = {i / 9 - 1, i / 3 % 3 - 1, i % 3 - 1};
		if (i == 13)
			continue;
		out[d] = box(n, step, 0, 0), in[d] = box(n, step, 0, 1), ones[d] = 1;
		to[d] = (rank + size + step[0]) % size, from[d] = (rank + size - step[0]) % size;
		MPI_Recv_init(cells, 1, in[d], from[d], d, comm, &kept[d]);
		MPI_Send_init(cells, 1, out[d], to[d], d, comm, &kept[26 + d]);
		d++;
	}
	/* Six faces from the first axis to the last, and six from the last to the first. */
	for (int f = 0; f < 12; f++) {
		static const int axis[6] = {0, 1, 2, 2, 1, 0}, whole[6] = {0, 1, 3, 0, 4, 6};
		int step[3] = {0};
		step[axis[f / 2]] = f % 2 ? 1 : -1;
		face_out[f] = box(n, step, whole[f / 2], 0), face_in[f] = box(n, step, whole[f / 2], 1);
		face_to[f] = (rank + size + step[0]) % size, face_from[f] = (rank + size - step[0]) % size;
	}
	return MPI_Dist_graph_create_adjacent(comm, 26, from, ones, 26, to, ones, MPI_INFO_NULL, 0, &graph);
}

/* For comparison, and with no subarray types: loops wrap the two axes that are not cut, and
 * whole planes travel as they lie. */
static void exchange_by_hand(void) {
	int n = edge, row = n + 2, plane = row * row;
	for (double *p = cells + plane; p <= cells + n * plane; p += plane) {
		for (double *r = p + row; r <= p + n * row; r += row)
			r[0] = r[n], r[n + 1] = r[1];
		memcpy(p, p + n * row, row * sizeof *p);
		memcpy(p + (n + 1) * row, p + row, row * sizeof *p);
	}
	MPI_Request r[4];
	for (int f = 0; f < 2; f++)
		MPI_Irecv(cells + (f ? 0 : n + 1) * plane, plane, MPI_DOUBLE, face_from[f], f, comm, &r[f]);
	for (int f = 0; f < 2; f++)
		MPI_Isend(cells + (f ? n : 1) * plane, plane, MPI_DOUBLE, face_to[f], f, comm, &r[2 + f]);
	MPI_Waitall(4, r, MPI_STATUSES_IGNORE);
}

static void exchange(int way) {
	MPI_Request r[52];
	int first = way >= by_axis_backward ? 6 : 0;
	switch (way) {
	case all_at_once:
		for (int d = 0; d < 26; d++)
			MPI_Irecv(cells, 1, in[d], from[d], d, comm, &r[d]);
		for (int d = 0; d < 26; d++)
			MPI_Isend(cells, 1, out[d], to[d], d, comm, &r[26 + d]);
		MPI_Waitall(52, r, MPI_STATUSES_IGNORE);
		break;
	case by_hand:
		exchange_by_hand();
		break;
	case persistent:
		MPI_Startall(52, kept);
		MPI_Waitall(52, kept, MPI_STATUSES_IGNORE);
		break;
	case neighbourhood:
		MPI_Neighbor_alltoallw(cells, ones, zeros, out, cells, ones, zeros, in, graph);
		break;
	case by_axis:
	case by_axis_backward:
		for (int f = first; f < first + 6; f++)
			MPI_Sendrecv(cells, 1, face_out[f], face_to[f], f, cells, 1, face_in[f], face_from[f], f, comm, MPI_STATUS_IGNORE);
		break;
	case by_axis_at_once:
	case by_axis_backward_at_once:
		for (int f = first; f < first + 6; f += 2) {
			for (int i = 0; i < 2; i++)
				MPI_Irecv(cells, 1, face_in[f + i], face_from[f + i], f + i, comm, &r[i]);
			for (int i = 0; i < 2; i++)
				MPI_Isend(cells, 1, face_out[f + i], face_to[f + i], f + i, comm, &r[2 + i]);
			MPI_Waitall(4, r, MPI_STATUSES_IGNORE);
		}
	}
}

/* Stores the seconds that some exchanges take, after one that brings the ranks into step. */
int halo_time(intptr_t way, intptr_t calls, double *seconds) {
	exchange(way);
	double began = MPI_Wtime();
	while (calls-- > 0)
		exchange(way);
	*seconds = MPI_Wtime() - began;
	return 0;
}

int halo_close(void) {
	for (int d = 0; d < 26; d++) {
		MPI_Request_free(&kept[d]), MPI_Request_free(&kept[26 + d]);
		MPI_Type_free(&out[d]), MPI_Type_free(&in[d]);
	}
	for (int f = 0; f < 12; f++)
		MPI_Type_free(&face_out[f]), MPI_Type_free(&face_in[f]);
	MPI_Comm_free(&graph);
	return MPI_Comm_free(&comm);
}
