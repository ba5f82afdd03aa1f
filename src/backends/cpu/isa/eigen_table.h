// The hot loops of the symmetric eigenvalue problem, and of triangular systems.
#pragma once

#include <cstdint>

namespace sampan::cpu {

// Reflector i is I - scales[i] v v', where v is the first i numbers of row i of `reflectors`, which starts as zeros.
// They are applied from the last to the first.
template <class T>
struct Tridiagonalization {
  static constexpr int64_t kTile = 16;

  int64_t order = 0;
  // A multiple of the tile, as is the number of rows of `a`.
  int64_t stride = 0;
  // Whole tiles on and below the diagonal, padded with zeros, with magnitudes up to about 1. It is destroyed.
  T* a = nullptr;
  T* reflectors = nullptr;
  T* scales = nullptr;
  T* diagonal = nullptr;
  T* beside = nullptr;
};

// The eigenvalues of diag(poles) + weight z z', for rising poles and a positive weight. Root j lies after pole j, and
// is kept as an offset from the nearer pole, which keeps its distance to each pole accurate.
struct SecularEquation {
  int64_t count = 0;
  double weight = 0;
  double tolerance = 0;
  const double* poles = nullptr;
  const double* squares = nullptr;
  double* origins = nullptr;
  double* offsets = nullptr;
};

// A triangle with element (i, j) at `i * down + j * across`, one of which is 1.
template <class T>
struct TriangleView {
  static constexpr int64_t kLeaf = 64;

  const T* data;
  int64_t down;
  int64_t across;
  bool upper;
  bool unit;

  const T* at(int64_t i, int64_t j) const { return data + i * down + j * across; }
  TriangleView from(int64_t k) const { return {at(k, k), down, across, upper, unit}; }
};

struct EigenKernels {
  // These two use the thread pool.
  void (*tridiagonalize_float32)(const Tridiagonalization<float>&);
  void (*tridiagonalize_float64)(const Tridiagonalization<double>&);
  // False if it does not converge.
  bool (*find_root)(const SecularEquation&, int64_t root);
  // Part of a multiple of the squares for which the roots that were found are exact (Gu and Eisenstat).
  void (*exact_squares)(const SecularEquation&, int64_t begin, int64_t end, double* squares);
  // Writes z / (poles - root), and returns its squared length. The two arrays may be in any one order.
  double (*eigenvector)(const SecularEquation&, int64_t root, const double* poles, const double* z, double* vector);
  // These replace `b`, whose rows are `stride` apart, by the solution. The order is at most a leaf's.
  void (*substitute_float32)(const TriangleView<float>&, int64_t order, float* b, int64_t width, int64_t stride);
  void (*substitute_float64)(const TriangleView<double>&, int64_t order, double* b, int64_t width, int64_t stride);
};

namespace isa {
extern const EigenKernels kEigenKernels;
}

}  // namespace sampan::cpu
