// What a process may count on, whatever is preloaded: threads, signals, progress and resources.
#include "check.h"
#include <dirent.h>
#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

static void sum_on(MPI_Comm comm, int i) {
  int mine = given(world_rank, i), sum;
  NAMED(MPI_Allreduce)(&mine, &sum, 1, MPI_INT, MPI_SUM, comm);
  CHECK(sum == summed(0, world_size, i), "sum %d is %d", i, sum);
}

// takers counts the threads that do not block a signal.
static int takers(int sig) {
  int n = 0;
  glob_t threads;
  CHECK(!glob("/proc/self/task/*/status", 0, NULL, &threads), "no threads");
  for (size_t t = 0; t < threads.gl_pathc; t++) {
    char line[256];
    unsigned long long mask;
    FILE *status = fopen(threads.gl_pathv[t], "r");
    while (status && fgets(line, sizeof line, status))
      if (sscanf(line, "SigBlk: %llx", &mask) == 1) n += !(mask >> (sig - 1) & 1);
    if (status) fclose(status);
  }
  globfree(&threads);
  return n;
}

// state prints lines that must be the same with and without the library.
void state(void) {
  int level;
  MPI_Errhandler handler;
  sigset_t blocked;
  once();
  if (world_rank) return;
  MPI_Query_thread(&level);
  printf("state: thread level %d, timer slack %d\n", level, prctl(PR_GET_TIMERSLACK));
  for (int c = 0; c < 2; c++) {
    MPI_Comm_get_errhandler(c ? MPI_COMM_SELF : MPI_COMM_WORLD, &handler);
    printf("state: errors are fatal %d\n", handler == MPI_ERRORS_ARE_FATAL);
  }
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  for (int sig = 1; sig < NSIG; sig++) {
    if (sig == SIGKILL || sig == SIGSTOP || (sig > SIGSYS && sig < SIGRTMIN)) continue;
    struct sigaction action;
    Dl_info owner = {0};
    sigaction(sig, NULL, &action);
    if (!dladdr(action.sa_handler, &owner)) owner.dli_fname = action.sa_handler == SIG_IGN ? "ignored" : "default";
    printf("state: signal %d, blocked %d, %s, flags %x, %d takers\n", sig, sigismember(&blocked, sig), owner.dli_fname,
           action.sa_flags, takers(sig));
  }
}

static volatile sig_atomic_t caught[NSIG];
static sigjmp_buf recovery;
static sigset_t awaited;

// count uses as much stack as a handler that prints might.
static void count(int sig) {
  volatile char scratch[12 << 10];
  for (size_t i = 0; i < sizeof scratch; i += 8) scratch[i] = -1;
  caught[sig]++;
}

static void recover(int sig) { siglongjmp(recovery, 1); }

// before_init blocks a signal while the program has one thread, so that sigwait alone takes it.
void before_init(void) {
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &awaited, NULL);
  signal(SIGPIPE, count);
}

void signals(void) {
  int sig;
  signal(SIGALRM, count);
  signal(SIGURG, count);
  once();
  raise(SIGPIPE);
  CHECK(caught[SIGPIPE] == 1, "caught %d SIGPIPE", caught[SIGPIPE]);

  // Rank 0 is interrupted while it waits in a collective.
  if (world_rank == 0) setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  else usleep(50000);
  once();
  while (world_rank == 0 && !caught[SIGALRM]) usleep(100);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  CHECK(caught[SIGURG] == 0, "caught %d SIGURG that nobody sent", caught[SIGURG]);

  kill(getpid(), SIGUSR2);
  once();
  CHECK(sigwait(&awaited, &sig) == 0 && sig == SIGUSR2, "sigwait gave %d", sig);

  struct sigaction before;
  volatile char *forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover}, &before);
  once();
  if (!sigsetjmp(recovery, 1)) *forbidden = 1, CHECK(0, "no fault");
  sigaction(SIGSEGV, &before, NULL);
}

// unheard makes standard error a broken pipe, which the program does not mind.
void unheard(void) {
  int ends[2];
  signal(SIGPIPE, SIG_IGN);
  CHECK(!pipe(ends) && !close(ends[0]) && dup2(ends[1], 2) == 2, "no pipe");
  once();
}

// block precedes MPI_Init, and blocks the signal numbered $BLOCKED.
void block(void) {
  sigemptyset(&awaited);
  sigaddset(&awaited, atoi(getenv("BLOCKED")));
  pthread_sigmask(SIG_BLOCK, &awaited, NULL);
}

// blocked leaves any other thread the time to take that signal.
void blocked(void) {
  int sent = atoi(getenv("BLOCKED"));
  kill(getpid(), sent);
  usleep(50000);
  once();
  CHECK(sigtimedwait(&awaited, NULL, &(struct timespec){0}) == sent, "signal %d is lost", sent);
}

static void *work(void *comm) {
  for (int round = 0; round < 2; round++) every_collective(*(MPI_Comm *)comm, round ? 3000 : 5, round, 0);
  return NULL;
}

// threads has several threads in collectives at once. Ranks start them in opposite orders.
void threads(void) {
  enum { THREADS = 3 };
  MPI_Comm comms[THREADS];
  pthread_t ids[THREADS];
  int level;
  MPI_Query_thread(&level);
  CHECK(level == MPI_THREAD_MULTIPLE, "thread level %d", level);
  for (int t = 0; t < THREADS; t++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[t]);
  for (int t = 0; t < THREADS; t++) pthread_create(&ids[t], NULL, work, &comms[world_rank % 2 ? THREADS - 1 - t : t]);
  for (int t = 0; t < THREADS; t++) pthread_join(ids[t], NULL);
  for (int t = 0; t < THREADS; t++) MPI_Comm_free(&comms[t]);
}

// pending has rank 1 reach a collective only after a transfer that rank 0, already in the collective,
// must drive. Strided data cannot be fetched without the sender's help.
void pending(void) {
  enum { N = 1 << 17 };
  int *data = calloc(2 * N, sizeof(int));
  MPI_Datatype strided;
  MPI_Type_vector(N / 16, 16, 32, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  sum_on(MPI_COMM_WORLD, 0);
  for (int sender = 0; sender < 2; sender++) {
    MPI_Request request = MPI_REQUEST_NULL;
    data[0] = world_rank == sender ? 42 : 0;
    if (world_rank == 0 && sender == 0) MPI_Isend(data, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
    if (world_rank == 0 && sender == 1) MPI_Irecv(data, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
    if (world_rank == 1) usleep(20000);
    if (world_rank == 1 && sender == 0) MPI_Recv(data, 1, strided, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 1 && sender == 1) MPI_Ssend(data, 1, strided, 0, 0, MPI_COMM_WORLD);
    sum_on(MPI_COMM_WORLD, sender);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(world_rank > 1 || data[0] == 42, "received %d", data[0]);
  }
  MPI_Type_free(&strided);
  free(data);

  // A receive of anything must not take a message of the library's.
  MPI_Request any;
  MPI_Comm fresh;
  int got = 0;
  MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, fresh, &any);
  sum_on(fresh, 0);
  MPI_Send(&(int){42}, 1, MPI_INT, (world_rank + 1) % world_size, 0, fresh);
  MPI_Wait(&any, MPI_STATUS_IGNORE);
  CHECK(got == 42, "received %d", got);
  MPI_Comm_free(&fresh);

  // A communicator's first collective meets a copy of it that one rank has got further with.
  for (int round = 0; round < 5; round++) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
    MPI_Comm_idup(fresh, &copy, &any);
    for (int i = 0; i < 10 && world_rank == 0; i++) usleep(500), MPI_Test(&any, &got, MPI_STATUS_IGNORE);
    sum_on(fresh, round);
    MPI_Wait(&any, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&fresh);
  }
}

static int open_files(void) {
  int n = 0;
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder)) n++;
  closedir(folder);
  return n;
}

static int mappings(void) {
  int n = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;) n += c == '\n';
  fclose(maps);
  return n;
}

// churn makes and frees $ROUNDS communicators. MPICH holds at most 2,048 at once, and reuses
// handles, which here stand for another order of ranks each time.
void churn(void) {
  int rounds = atoi(getenv("ROUNDS")), files = 0, maps = 0;
  for (int i = 0; i < rounds; i++) {
    MPI_Comm comm;
    int first = world_rank;
    if (i % 4) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    else MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    sum_on(comm, i);
    MPI_Bcast(&first, 1, MPI_INT, 0, comm);
    CHECK(first == (i % 4 ? 0 : world_size - 1), "communicator %d starts with rank %d", i, first);
    MPI_Comm_free(&comm);
    if (i == rounds / 10) files = open_files(), maps = mappings();
  }
  CHECK(open_files() < files + 30, "%d open files became %d", files, open_files());
  CHECK(mappings() < maps + 60, "%d mappings became %d", maps, mappings());
}

static void refused(int code) {
  int class;
  MPI_Error_class(code, &class);
  CHECK(errors_handled == 1, "%d errors were handled", errors_handled);
  if (world_rank == 0) printf("state: returned class %d, handled %.12s\n", class, last_error);
  errors_handled = 0;
}

// errors makes calls that MPI refuses, and prints how. The communicator still works.
void errors(void) {
  MPI_Comm comm;
  double in = 1, out;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  record_errors(comm);
  errors_handled = 0;
  sum_on(comm, 0);
  refused(MPI_Bcast(&in, 1, MPI_DOUBLE, world_size, comm));
  refused(MPI_Bcast(&in, -1, MPI_DOUBLE, 0, comm));
  refused(MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_BAND, comm));
  sum_on(comm, 1);
  MPI_Comm_free(&comm);
}
