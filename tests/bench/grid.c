// One kernel on a grid of argv[1] blocks, with next to no data. Prints the peak resident size.
#include "resident.h"

int main(int argc, char **argv) {
  CHECK(argc == 2);
  int blocks = atoi(argv[1]), last = 0;
#pragma omp target teams distribute parallel for num_teams(blocks) thread_limit(128) map(tofrom: last)
  for (int i = 0; i < 128 * blocks; i++)
    if (i == 128 * blocks - 1) last = omp_get_team_num();
  CHECK(last == blocks - 1);
  printf("%ld\n", peak_kilobytes() * 1024);
}
