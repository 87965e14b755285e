! A deferred parallel loop may be issued for each block while earlier blocks still run.
program deferred_loops
  implicit none
  integer, parameter :: blocks = 32, n = 200000
  real(8), save :: a(n, blocks)
  integer :: b

  do b = 1, blocks
    a(:, b) = b
    call issue(a(:, b))
  end do
  !$omp taskwait
  do b = 1, blocks
    if (any(abs(a(:, b) - (b + 1)) > 1d-9)) error stop "wrong values"
  end do
contains
  subroutine issue(block)
    real(8) :: block(n)
    integer :: i
    !$omp target teams distribute parallel do map(tofrom: block) nowait
    do i = 1, n
      block(i) = block(i) + sqrt(sqrt(sqrt(block(i) + i)))**8/(block(i) + i)
    end do
  end subroutine
end program
