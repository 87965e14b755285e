// FATAL: offload is mandatory
// EXPECT: explicit extension not allowed
// EXPECT: required by 'present' map type modifier
// EXPECT: Only 'cells\[0:5\]' .* is there
// EXPECT: returned null pointer \('present' map type modifier\)
int main(void) {
  int cells[20] = {0};
#pragma omp target enter data map(to: cells[0:5])
#pragma omp target map(present, tofrom: cells[0:20]) // HERE
  cells[0] = 1;
}
