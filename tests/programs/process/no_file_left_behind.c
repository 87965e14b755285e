// ENV: TMPDIR=.
// Images are loaded from memory: no file appears, and none is mapped that a crash would leave.
#include <dirent.h>
#include <string.h>

#include "check.h"

int main(void) {
  for (int d = 0; d < omp_get_num_devices(); d++) {
    unsigned long code = 0, lo, hi;
#pragma omp target map(from: code) device(d)
    code = (unsigned long)"a constant of the image";
    char line[4096];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (!found && fgets(line, sizeof line, maps))
      found = sscanf(line, "%lx-%lx", &lo, &hi) == 2 && lo <= code && code < hi;
    fclose(maps);
    CHECK(found && (!strchr(line, '/') || strstr(line, "/memfd:")));
  }
  DIR *folder = opendir(".");
  for (struct dirent *entry; (entry = readdir(folder));)
    CHECK(!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."));
}
