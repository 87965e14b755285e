! The ways in which Fortran programs offload. Its command line is that of workload.h.
module workloads
  implicit none
  type field
    integer :: n
    real(8), allocatable :: v(:)
  end type
  real(8), allocatable :: a(:), b(:), c(:), grid(:, :)
  real(8), pointer :: p(:)
  type(field) :: f
  real(8) :: fixed(40) = 0
contains
  subroutine fixed_size()
    !$omp target map(tofrom: fixed)
    fixed(1) = fixed(1) + 1
    !$omp end target
  end subroutine

  ! Three small allocatables, copied around each launch.
  subroutine allocatables()
    !$omp target map(tofrom: a) map(to: b, c)
    a(1) = a(1) + b(1) + c(1)
    !$omp end target
  end subroutine

  subroutine bump(m)
    real(8) :: m(:, :)
    !$omp target map(tofrom: m)
    m(1, 1) = m(1, 1) + 1
    !$omp end target
  end subroutine

  ! A present array, under a new descriptor in each call.
  subroutine assumed_shape()
    call bump(grid)
  end subroutine

  subroutine module_array()
    !$omp target
    grid(1, 1) = grid(1, 1) + 1
    !$omp end target
  end subroutine

  subroutine pointer()
    !$omp target map(tofrom: p)
    p(1) = p(1) + 1
    !$omp end target
  end subroutine

  subroutine derived_type()
    !$omp target map(tofrom: f%n, f%v)
    f%v(1) = f%v(1) + f%n
    !$omp end target
  end subroutine

  subroutine enter_exit()
    !$omp target enter data map(to: a, b)
    a(1) = a(1) + 1
    !$omp target exit data map(release: a, b)
  end subroutine

  subroutine update_column()
    grid(1, 1) = grid(1, 1) + 1
    !$omp target update to(grid(:, 1:1))
  end subroutine

  ! Prints the workload's name, or its time if it is the one that is wanted.
  subroutine offer(name, operation)
    character(*), intent(in) :: name
    external :: operation
    character(40) :: wanted
    integer(8) :: reps, start, now, rate, k
    call get_command_argument(1, wanted)
    if (wanted == "") print "(a)", name
    if (wanted /= name) return
    allocate (a(30), b(30), grid(60, 60), p(30), f%v(30), source=0d0)
    allocate (c(30), source=1d0)
    f%n = 1
    !$omp target enter data map(to: grid)
    call operation()
    reps = 0
    call system_clock(start, rate)
    do
      do k = 1, 1000
        call operation()
      end do
      reps = reps + 1000
      call system_clock(now)
      if (now - start > 0.15d0*rate) exit
    end do
    !$omp target update from(grid)
    if (fixed(1) + a(1) + grid(1, 1) + p(1) + f%v(1) /= reps + 1) error stop "wrong result"
    print "(f0.2)", 1d9*(now - start)/rate/reps
  end subroutine
end module

program fortran
  use workloads
  call offer("fixed_size", fixed_size)
  call offer("allocatables", allocatables)
  call offer("assumed_shape", assumed_shape)
  call offer("module_array", module_array)
  call offer("pointer", pointer)
  call offer("derived_type", derived_type)
  call offer("enter_exit_2", enter_exit)
  call offer("update_column", update_column)
end program
