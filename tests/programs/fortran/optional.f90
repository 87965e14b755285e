! An optional argument that is absent is not mapped, and is absent in the region too.
program optional_arguments
  implicit none
  type :: pair
    integer :: x(2), y(2)
  end type
  integer :: three(3) = [1, 2, 3], one = 4
  type(pair) :: both = pair([5, 6], [7, 8])

  if (total() /= 0) error stop "all absent"
  if (total(fixed=three) /= 3) error stop "explicit shape"
  if (total(section=three) /= 2) error stop "section"
  if (total(scalar=one) /= 4) error stop "scalar"
  if (total(record=both) /= 6) error stop "component"
  if (total(assumed=three) /= 1) error stop "assumed shape"
  if (with_data_directives() /= 0 .or. with_data_directives(three) /= 2) error stop "data"
contains
  integer function total(fixed, section, scalar, record, assumed) result(sum)
    integer, optional :: fixed(3), section(3), scalar, assumed(:)
    type(pair), optional :: record
    logical :: has_assumed
    sum = 0
    ! In a region, flang compiles `present` of an argument with a descriptor as true.
    has_assumed = present(assumed)
    !$omp target map(tofrom: sum, section(2:3), scalar, record%x, assumed)
    if (present(fixed)) sum = sum + fixed(3)
    if (present(section)) sum = sum + section(2)
    if (present(scalar)) sum = sum + scalar
    if (present(record)) sum = sum + record%x(2)
    if (has_assumed) sum = sum + assumed(1)
    !$omp end target
  end function

  integer function with_data_directives(a) result(seen)
    integer, optional :: a(3)
    seen = 0
    !$omp target enter data map(to: a)
    !$omp target update to(a)
    !$omp target data map(tofrom: a)
    !$omp target map(present, to: a) map(tofrom: seen)
    if (present(a)) seen = a(2)
    !$omp end target
    !$omp end target data
    !$omp target exit data map(from: a)
  end function
end program
