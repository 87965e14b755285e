! FLAGS: -fopenmp-assume-teams-oversubscription -fopenmp-assume-threads-oversubscription
! ENV: OMP_NUM_TEAMS=3
! ENV: OMP_TEAM_LIMIT=2 OMP_TEAMS_THREAD_LIMIT=16
! With these flags each thread of a GPU runs one iteration, so no limit on teams may cut the grid.
program no_loop
  implicit none
  integer, parameter :: n = 5001
  integer :: runs(n), i

  runs = 0
  !$omp target teams distribute parallel do
  do i = 1, n
    runs(i) = runs(i) + 1
  end do
  !$omp target teams distribute parallel do num_threads(48)
  do i = 1, n
    runs(i) = runs(i) + 1
  end do
  if (any(runs /= 2)) error stop "iterations were skipped"
end program
