! FATAL: a mapping cannot grow
! EXPECT: explicit extension not allowed
! REJECT: Compile with -g
! flang gives a `target` no place, even with debug information.
program extension
  integer :: a(20)
  !$omp target enter data map(to: a(1:5))
  !$omp target map(tofrom: a)
  a(1) = 1
  !$omp end target
end program
