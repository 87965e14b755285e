! Allocatables, pointers, derived types, sections, assumed shapes and module variables.
module state
  implicit none
  integer :: scale = 2
  !$omp declare target(scale)
  real(8), allocatable :: table(:)
  type field
    integer :: n
    real(8), allocatable :: v(:)
  end type
contains
  integer function scaled(x)
    integer, value :: x
    !$omp declare target
    scaled = scale*x
  end function

  subroutine add_row_numbers(m)
    integer :: m(:, :), i, j
    !$omp target teams distribute parallel do collapse(2) map(tofrom: m)
    do j = 1, size(m, 2)
      do i = 1, size(m, 1)
        m(i, j) = m(i, j) + i
      end do
    end do
  end subroutine
end module

program data
  use state
  implicit none
  integer, allocatable :: a(:), m(:, :)
  integer, pointer :: p(:)
  integer, target :: fixed(10)
  type(field) :: f
  integer :: i, first, total

  ! The same descriptor, with other bounds the second time.
  do first = -5, 5, 10
    allocate (a(first:first + 99), source=1)
    !$omp target data map(tofrom: a)
    !$omp target teams distribute parallel do
    do i = first, first + 99
      a(i) = a(i) + lbound(a, 1)
    end do
    if (any(a /= 1)) error stop "the host's copy changed early"
    !$omp end target data
    if (any(a /= 1 + first)) error stop "allocatable"
    deallocate (a)
  end do

  f%n = 50
  allocate (f%v(f%n), source=1d0)
  !$omp target map(tofrom: f%n, f%v)
  do i = 1, f%n
    f%v(i) = f%v(i) + i
  end do
  !$omp end target
  if (f%v(50) /= 51) error stop "derived type"

  fixed = 0
  !$omp target map(tofrom: fixed(4:6))
  do i = 4, 6
    fixed(i) = i
  end do
  !$omp end target
  p => fixed(8:10)
  !$omp target map(tofrom: p)
  p(2) = 9
  !$omp end target
  if (any(fixed /= [0, 0, 0, 4, 5, 6, 0, 0, 9, 0])) error stop "section or pointer"

  allocate (m(3, 4), source=10)
  call add_row_numbers(m)
  if (any(m(3, :) /= 13)) error stop "assumed shape"

  allocate (table(8), source=1d0)
  scale = 5
  !$omp target enter data map(to: table)
  !$omp target
  table(1) = scaled(1)
  !$omp end target
  !$omp target update to(scale)
  !$omp target
  table(2) = scaled(1)
  !$omp end target
  !$omp target exit data map(from: table)
  if (any(table(1:3) /= [2, 5, 1])) error stop "module variables"

  ! Intrinsics that call Fortran's runtime library.
  !$omp target map(from: total)
  total = sum(m) + maxval(fixed)
  !$omp end target
  if (total /= 153) error stop "intrinsics"
end program
