! Diffusion on a torus. The field stays on the device, and its edge columns pass through the host in
! each step, as they would on their way to a neighbouring rank.
!   stencil SIDE STEPS
module diffusion
  implicit none
contains
  subroutine exchange(u, n)
    integer, intent(in) :: n
    real(8), intent(inout) :: u(n, 0:n + 1)
    !$omp target update from(u(:, 1:1), u(:, n:n))
    u(:, 0) = u(:, n)
    u(:, n + 1) = u(:, 1)
    !$omp target update to(u(:, 0:0), u(:, n + 1:n + 1))
  end subroutine

  subroutine relax(u, v, n)
    integer, value :: n
    real(8), intent(in) :: u(n, 0:n + 1)
    real(8), intent(inout) :: v(n, 0:n + 1)
    integer :: i, j
    !$omp target teams distribute parallel do map(to: u) map(tofrom: v) private(i)
    do j = 1, n
      v(1, j) = 0.2d0*(u(1, j) + u(n, j) + u(2, j) + u(1, j - 1) + u(1, j + 1))
      do i = 2, n - 1
        v(i, j) = 0.2d0*(u(i, j) + u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1))
      end do
      v(n, j) = 0.2d0*(u(n, j) + u(n - 1, j) + u(1, j) + u(n, j - 1) + u(n, j + 1))
    end do
  end subroutine

  integer function argument(position)
    integer, intent(in) :: position
    character(20) :: text
    call get_command_argument(position, text)
    read (text, *) argument
  end function
end module

program stencil
  use diffusion
  implicit none
  real(8), allocatable :: u(:, :), v(:, :)
  integer :: n, step

  n = argument(1)
  allocate (u(n, 0:n + 1), v(n, 0:n + 1), source=0d0)
  u(1, 1) = 1
  !$omp target data map(tofrom: u) map(to: v)
  do step = 1, argument(2), 2
    call exchange(u, n)
    call relax(u, v, n)
    call exchange(v, n)
    call relax(v, u, n)
  end do
  !$omp end target data
  if (abs(sum(u(:, 1:n)) - 1) > 1d-9) error stop "heat was lost"
  if (u(n, n) <= 0 .or. abs(u(2, 2) - u(n, n)) > 1d-12) error stop "heat did not spread evenly"
end program
