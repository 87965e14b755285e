! SIMULATOR-ONLY: LLVM's device runtime lacks the Fortran names of the routines
! ENV: OMP_NUM_THREADS=2
! Without an interface, the routines have Fortran's names and take their arguments by reference.
program routines
  implicit none
  integer, external :: omp_get_device_num, omp_get_max_threads, omp_get_team_size
  logical, external :: omp_is_initial_device
  integer :: seen(3)
  logical :: initial

  call omp_set_num_threads(3)
  !$omp target device(1) map(from: seen, initial)
  call omp_set_num_threads(5)
  seen(1) = omp_get_device_num()
  seen(2) = omp_get_max_threads()
  seen(3) = omp_get_team_size(0)
  initial = omp_is_initial_device()
  !$omp end target
  if (initial .or. any(seen /= [1, 5, 1])) error stop "on the device"
  if (omp_get_max_threads() /= 3) error stop "on the host"
end program
