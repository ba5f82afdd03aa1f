// What the matrix loops of one instruction set offer. Strides count floats.
#pragma once

#include <cstdint>

namespace sampan::cpu {

struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  [[nodiscard]] MatrixView from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  [[nodiscard]] MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

/// c[rows, columns] = a[rows, depth] b[depth, columns] + bias[columns], plus the old c if `accumulate`.
struct Gemm {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixView a;
  MatrixView b;
  float* c = nullptr;
  int64_t c_stride = 0;
  const float* bias = nullptr;
  bool accumulate = false;
};

struct MatrixKernels {
  void (*gemm)(const Gemm&);
  void (*gemm_serial)(const Gemm&);
};

namespace isa {
extern const MatrixKernels kMatrixKernels;
}

}  // namespace sampan::cpu
