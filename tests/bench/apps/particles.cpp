// Particles in a ring of cells. In each step the device gets a deep copy of the cells and moves the
// particles, and the host hands those that have left a cell to its neighbour.
//   particles CELLS PARTICLES_PER_CELL STEPS
#include <cmath>
#include <vector>

#include "check.h"

struct Particle { double place, speed; };
struct Cell {
  int count;
  Particle *particles;
};

static void send(Cell *cells, int n) {
#pragma omp target enter data map(to: cells[:n])
  for (int c = 0; c < n; c++) {
#pragma omp target enter data map(to: cells[c].particles[:cells[c].count]) if (cells[c].count)
  }
}

static void fetch(Cell *cells, int n) {
  for (int c = 0; c < n; c++) {
#pragma omp target exit data map(from: cells[c].particles[:cells[c].count]) if (cells[c].count)
  }
#pragma omp target exit data map(release: cells[:n])
}

// The particles of a cell repel each other, which keeps their momentum.
static void push(Cell *cells, int n) {
#pragma omp target teams distribute parallel for
  for (int c = 0; c < n; c++) {
    Particle *own = cells[c].particles;
    for (int i = 0; i < cells[c].count; i++)
      for (int j = 0; j < cells[c].count; j++) {
        double apart = own[i].place - own[j].place;
        own[i].speed += 1e-4 * apart / (apart * apart + 0.1);
      }
    for (int i = 0; i < cells[c].count; i++) own[i].place += own[i].speed;
  }
}

using Ring = std::vector<std::vector<Particle>>;

static void migrate(Ring &ring) {
  int n = ring.size();
  for (int c = 0; c < n; c++)
    for (size_t i = ring[c].size(); i-- > 0;) {
      Particle one = ring[c][i];
      int cells = std::floor(one.place);
      if (cells == 0) continue;
      ring[c][i] = ring[c].back();
      ring[c].pop_back();
      ring[((c + cells) % n + n) % n].push_back({one.place - cells, one.speed});
    }
}

int main(int argc, char **argv) {
  CHECK(argc == 4);
  int n = atoi(argv[1]), each = atoi(argv[2]);
  Ring ring(n);
  double momentum = 0;
  for (int i = 0; i < n * each; i++) {
    ring[i % n].push_back({drand48(), 0.1 * drand48() - 0.04});
    momentum += ring[i % n].back().speed;
  }
  double first = ring[0][0].place;
  std::vector<Cell> cells(n);
  for (int steps = atoi(argv[3]); steps > 0; steps--) {
    for (int c = 0; c < n; c++) cells[c] = {(int)ring[c].size(), ring[c].data()};
    send(cells.data(), n);
    push(cells.data(), n);
    fetch(cells.data(), n);
    migrate(ring);
  }
  int count = 0;
  for (auto &cell : ring)
    for (Particle one : cell) count++, momentum -= one.speed;
  CHECK(count == n * each && std::fabs(momentum) < 1e-6 && (ring[0].empty() || ring[0][0].place != first));
}
