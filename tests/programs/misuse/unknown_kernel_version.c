// FATAL: the kernel's arguments are of a version that no known compiler emits
// EXPECT: kernel arguments of version 9 are from a compiler that lighter does not know
int __tgt_target_kernel(void *, long, int, int, void *, void *);

int main(void) {
  long arguments[16] = {9};
  return __tgt_target_kernel(0, 0, 1, 1, arguments, arguments);
}
