// Built as a library, this is too little of an MPI for tutti to use. With -DMAIN it is a program that calls that.
#include <stdio.h>

#ifdef MAIN
int MPI_Init(int *argc, char ***argv), MPI_Barrier(long comm);

int main(void) { return MPI_Init(NULL, NULL) || printf("barrier on %d\n", MPI_Barrier(42)) < 0; }
#else
int PMPI_Initialized(int *flag) { return *flag = 1, 0; }
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Barrier(long comm) { return comm; }
#endif
