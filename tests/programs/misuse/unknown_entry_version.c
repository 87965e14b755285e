// FATAL: the entries are of a version that no known compiler emits, and of another size
// EXPECT: offload entry version 2 is from a compiler that lighter does not know
void __tgt_register_lib(void *);

int main(void) {
  static long entry[8] = {0, 0x10002}, descriptor[4] = {0, 0, (long)entry, (long)(entry + 8)};
  __tgt_register_lib(descriptor);
}
