! Every collective from Fortran, against plain loops: with -DMODULE through "use mpi", with -DF08
! through "use mpi_f08", and otherwise mpif.h.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
program collectives
#ifdef F08
  use mpi_f08
  implicit none
#elif defined(MODULE)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: rank, ranks, e, level
  HANDLE(MPI_Comm) :: reversed

#ifdef MODULE
  call MPI_Init_thread(MPI_THREAD_FUNNELED, level, e)
  call check('thread level', level == MPI_THREAD_FUNNELED)
#else
  call MPI_Init(e)
#endif
  call moves_and_sums(MPI_COMM_WORLD, 3)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, e)
  call moves_and_sums(reversed, 20000)
  call MPI_Comm_free(reversed, e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call types(MPI_COMM_WORLD)
  print '(a,i0,a,i0)', 'ok ', rank, ' of ', ranks
  flush (6)
  call MPI_Finalize(e)

contains

  ! check also wants the last call to have set e.
  subroutine check(what, right)
    character(*), intent(in) :: what
    logical, intent(in) :: right
    if (.not. right .or. e /= MPI_SUCCESS) then
      print *, 'WRONG on rank', rank, what, e
      flush (6)
      call MPI_Abort(MPI_COMM_WORLD, 1, e)
    end if
    e = -1
  end subroutine

  subroutine moves_and_sums(comm, n)
    HANDLE(MPI_Comm), intent(in) :: comm
    integer, intent(in) :: n
    ! given(:, b, r) is block b of rank r's input.
    double precision, allocatable :: given(:, :, :), x(:, :), y(:, :), total(:, :)
    integer, allocatable :: counts(:), offsets(:)
    integer :: i, b, r, last
    HANDLE(MPI_Datatype) :: t

    call MPI_Comm_rank(comm, rank, e)
    call MPI_Comm_size(comm, ranks, e)
    last = ranks - 1
    t = MPI_DOUBLE_PRECISION
    allocate (given(n, 0:last, 0:last), x(n, 0:last), y(n, 0:last), total(n, 0:last))
    do concurrent(i=1:n, b=0:last, r=0:last)
      given(i, b, r) = i*(r + 2) + 100*b + 0.5d0*r
    end do
    x = given(:, :, rank)
    total = sum(given, 3)
    counts = [(n, r=0, last)]
    offsets = [(n*(last - r), r=0, last)]

    y = 0; call MPI_Allreduce(x, y, n*ranks, t, MPI_SUM, comm, e)
    call check('allreduce', all(y == total))
    y = x; call MPI_Allreduce(MPI_IN_PLACE, y, n*ranks, t, MPI_SUM, comm, e)
    call check('allreduce in place', all(y == total))
    y = 0; call MPI_Reduce(x, y, n*ranks, t, MPI_SUM, last, comm, e)
    call check('reduce', rank /= last .or. all(y == total))
    y = x
    if (rank == 0) call MPI_Reduce(MPI_IN_PLACE, y, n*ranks, t, MPI_SUM, 0, comm, e)
    if (rank /= 0) call MPI_Reduce(x, y, n*ranks, t, MPI_SUM, 0, comm, e)
    call check('reduce in place', rank /= 0 .or. all(y == total))
    y = 0; call MPI_Reduce_scatter_block(x, y, n, t, MPI_SUM, comm, e)
    call check('reduce-scatter of blocks', all(y(:, 0) == total(:, rank)))
    y = x; call MPI_Reduce_scatter(MPI_IN_PLACE, y, counts, t, MPI_SUM, comm, e)
    call check('reduce-scatter in place', all(y(:, 0) == total(:, rank)))
    y = 0; call MPI_Scan(x, y, n*ranks, t, MPI_SUM, comm, e)
    call check('scan', all(y == sum(given(:, :, 0:rank), 3)))
    y = 0; call MPI_Exscan(x, y, n*ranks, t, MPI_SUM, comm, e)
    call check('exscan', rank == 0 .or. all(y == sum(given(:, :, 0:rank - 1), 3)))

    y = x; call MPI_Bcast(y, n*ranks, t, last, comm, e)
    call check('broadcast', all(y == given(:, :, last)))
    y = 0; call MPI_Allgather(x, n, t, y, n, t, comm, e)
    call check('allgather', all(y == given(:, 0, :)))
    y = 0; y(:, rank) = x(:, 0); call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, y, n, t, comm, e)
    call check('allgather in place', all(y == given(:, 0, :)))
    y = 0; call MPI_Allgatherv(x, n, t, y, counts, offsets, t, comm, e)
    call check('allgatherv', all(y(:, last:0:-1) == given(:, 0, :)))
    y = 0; call MPI_Gather(x, n, t, y, n, t, last, comm, e)
    call check('gather', rank /= last .or. all(y == given(:, 0, :)))
    y = 0; call MPI_Scatter(x, n, t, y, n, t, last, comm, e)
    call check('scatter', all(y(:, 0) == given(:, rank, last)))
    y = 0
    if (rank == 0) call MPI_Scatter(x, n, t, MPI_IN_PLACE, n, t, 0, comm, e)
    if (rank /= 0) call MPI_Scatter(x, n, t, y, n, t, 0, comm, e)
    call check('scatter in place', rank == 0 .or. all(y(:, 0) == given(:, rank, 0)))
    y = 0; call MPI_Alltoall(x, n, t, y, n, t, comm, e)
    call check('all-to-all', all(y == given(:, rank, :)))
    call MPI_Barrier(comm, e)
    call check('barrier', .true.)
  end subroutine

  subroutine types(comm)
    HANDLE(MPI_Comm), intent(in) :: comm
    HANDLE(MPI_Datatype) :: absolute
    integer :: whole(2), pair(2)
    integer(8) :: wide
    integer, volatile :: named
    integer(MPI_ADDRESS_KIND) :: address(1)
    real :: single
    complex(8) :: z
    logical :: flags(2)

    call MPI_Allreduce([rank, -rank], whole, 2, MPI_INTEGER, MPI_MIN, comm, e)
    call check('integer', all(whole == [0, 1 - ranks]))
    call MPI_Allreduce(2_8**40, wide, 1, MPI_INTEGER8, MPI_SUM, comm, e)
    call check('integer*8', wide == ranks*2_8**40)
    call MPI_Allreduce(rank + 0.5, single, 1, MPI_REAL, MPI_MAX, comm, e)
    call check('real', single == ranks - 0.5)
    call MPI_Allreduce((1d0, 2d0), z, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, comm, e)
    call check('double complex', z == ranks*(1d0, 2d0))
    ! Intel's library writes its own compiler's .true., so only whether a flag is zero is compared.
    call MPI_Allreduce([.true., rank == 0], flags, 2, MPI_LOGICAL, MPI_LAND, comm, e)
    call check('logical', transfer(flags(1), 0) /= 0 .and. transfer(flags(2), 0) == 0)
    call MPI_Allreduce([rank, 10*rank], pair, 1, MPI_2INTEGER, MPI_MAXLOC, comm, e)
    call check('maxloc', all(pair == [ranks - 1, 10*(ranks - 1)]))

    named = 40 + rank
    call MPI_Get_address(named, address(1), e)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, comm, e)
    call check('MPI_BOTTOM', named == 40)
    call MPI_Type_free(absolute, e)
  end subroutine
end program
