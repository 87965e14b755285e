! SIMULATOR-ONLY: flang has no run-time library for a GPU's `print`
! A kernel's output stays in order with the host's, and it may write to a unit that the host opened.
! EXPECT: \Ahost 1\nkernel 1 2\nhost 2\nkernel 2 4\nhost and kernel\n\z
program output_order
  implicit none
  integer :: i, unit, values(2)

  do i = 1, 2
    print '(a, i2)', 'host', i
    !$omp target map(from: values)
    values(1) = i
    values(2) = 2*i
    print '(a, 2i2)', 'kernel', values
    !$omp end target
  end do
  write (*, '(a)', advance='no') 'host and'
  !$omp target
  print '(a)', ' kernel'
  !$omp end target

  open (newunit=unit, status='scratch')
  write (unit, *) 1
  !$omp target
  write (unit, *) 2
  !$omp end target
  rewind (unit)
  read (unit, *) values
  if (any(values /= [1, 2])) error stop "wrong file"
end program
