// FATAL: after a lone member, clang puts the descriptor in the wrong entry
// EXPECT: section 'm\[1:2\]\[3:n\]': the compiler's descriptor for it is malformed
int main(int n, char **arguments) {
  int m[6][10] = {0};
  struct { int first, second; } s = {0};
#pragma omp target enter data map(to: m, s)
#pragma omp target update to(s.first, m[1:2][3:n]) // HERE
}
