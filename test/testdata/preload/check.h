// An ordinary MPI program, which knows nothing of tutti. Its arguments name
// the scenarios to run.
#define _GNU_SOURCE
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MAX_RANKS = 8, UNTOUCHED = -77 };

extern int world_rank, world_size;

// CHECK ends the job unless the condition holds. The rest is printf's.
#define CHECK(condition, ...) ((condition) ? (void)0 : wrong(__FILE__, __LINE__, __VA_ARGS__))
void wrong(const char *file, int line, const char *format, ...);

// given is element i of a rank's input.
static inline int given(int rank, int i) { return (rank + 1) * 1000 - i % 1999 * (rank + 2); }

// summed is the sum of element i over the ranks from first to before last.
static inline int summed(int first, int last, int i) {
  int sum = 0;
  for (int rank = first; rank < last; rank++) sum += given(rank, i);
  return sum;
}

// names.c
#define NAMED(name) (by_pmpi() ? P##name : name)
int by_pmpi(void);
void shuffled(void), turns(void), files(void), exits(void);
// collectives.c
void every_collective(MPI_Comm comm, int count, int in_place, int large);
void collectives(void), subsets(void), once(void), lengthy(void), repeats(void), device(void);
// types.c
void ops(void), mixed(void), unserved(void), inter(void);
// process.c
void before_init(void), state(void), signals(void), threads(void), pending(void), churn(void), errors(void);
void block(void), blocked(void), unheard(void);
// main.c
void record_errors(MPI_Comm comm);
extern int errors_handled;
extern char last_error[MPI_MAX_ERROR_STRING];
