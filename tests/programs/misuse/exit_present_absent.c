// FATAL: the specification requires error termination
// EXPECT: samples
// EXPECT: 'present'
// exit data with present names data that is not mapped.
int main(void) {
  int samples[8] = {0};
#pragma omp target exit data map(present, from: samples) // HERE
}
