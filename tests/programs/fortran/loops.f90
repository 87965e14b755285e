! GPU-FLAGS: -cpp -DGPU
! ENV: OMP_NUM_THREADS=3
! Each kind of loop runs every iteration once, on several threads or teams.
program loops
  use omp_lib
  implicit none
  integer, parameter :: n = 1000
  integer :: who(n), mirrored(n), i, total
  integer(8) :: k, wide

  total = 0
  !$omp target teams distribute parallel do reduction(+: total) map(tofrom: total)
  do i = 1, n
    total = total + i
    who(i) = omp_get_thread_num()
  end do
  if (total /= n*(n + 1)/2 .or. maxval(who) < 2) error stop "distribute parallel do"
#ifndef GPU
  if (maxval(who) /= 2) error stop "OMP_NUM_THREADS"
#endif

  total = 0
  !$omp target teams distribute num_teams(3) reduction(+: total) map(tofrom: total)
  do i = n, 1, -1
    total = total + i
    who(i) = omp_get_team_num()
  end do
  if (total /= n*(n + 1)/2 .or. maxval(who) /= 2) error stop "distribute"

  wide = 0
  k = 0 ! flang passes its value to the kernel.
  !$omp target teams distribute parallel do num_teams(50) reduction(+: wide) map(tofrom: wide)
  do k = 1, n
    wide = wide + k
    who(k) = omp_get_team_num()
  end do
  if (wide /= n*(n + 1)/2 .or. maxval(who) > 49) error stop "num_teams"
#ifndef GPU
  ! On a GPU, the first few teams have a thread for each iteration.
  if (maxval(who) /= 49) error stop "every team"
#endif

  !$omp target teams distribute parallel do thread_limit(2)
  do i = 1, n
    who(i) = omp_get_num_threads()
  end do
  if (any(who /= 2)) error stop "thread_limit"

  !$omp target teams distribute parallel do thread_limit(3) num_threads(7)
  do i = 1, n
    who(i) = omp_get_num_threads()
  end do
  if (any(who /= 3)) error stop "thread_limit with num_threads"

  ! The second loop reads what another thread wrote in the first.
  who = 0
  !$omp target parallel num_threads(4)
  !$omp do
  do i = 1, n
    who(i) = omp_get_thread_num() + 1
  end do
  !$omp do
  do i = 1, n
    mirrored(i) = who(n + 1 - i)
  end do
  !$omp end target parallel
  if (any(mirrored /= who(n:1:-1)) .or. mirrored(1) /= 4) error stop "the barrier after a loop"

  !$omp target map(tofrom: who)
  !$omp parallel if(who(1) < 0)
  who(2) = omp_get_num_threads()
  !$omp end parallel
  !$omp end target
  if (who(2) /= 1) error stop "if"
end program
