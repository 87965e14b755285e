// Compiled into seeds for the `images` target.
#ifdef _OPENMP
int scale = 2;
#pragma omp declare target to(scale)

void apply(int *data) {
#pragma omp target map(data[:1])
  data[0] *= scale;
}
#else
int scale = 2;

__attribute__((device_kernel)) void apply(int *data) { data[0] *= scale; }
#endif
