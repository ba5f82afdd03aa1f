// Products with a matrix that was packed ahead of time, whose epilogue is applied in registers.
#pragma once

#include <cstdint>

#include "backends/cpu/isa/matrix_table.h"
#include "core/allocator.h"
#include "ops/epilogue.h"

namespace sampan::cpu::isa {

/// y = epilogue(a * matrix + bias). The rows of a and y are contiguous, and the residual is laid out as y.
struct Product {
  int64_t rows = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  const float* residual = nullptr;
  float* y = nullptr;
  int64_t y_stride = 0;
};

/// The columns are cut into panels of nearly equal width, each as wide as a register tile or less.
class PackedMatrix {
 public:
  /// A multiple of the height of every tile.
  static constexpr int64_t kRowUnit = 24;

  /// Packs on the thread pool. The sizes are positive, and `bias` may be null.
  PackedMatrix(MatrixView from, int64_t depth, int64_t columns, const float* bias, const Epilogue& epilogue);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panels() const { return panels_; }
  /// The most rows that a product should have, for them to stay in the level 2 cache while the panels pass.
  int64_t cached_rows() const;

  /// On the calling thread.
  void multiply(const Product& product) const { multiply(product, 0, panels_); }
  /// Computes only the columns of panels [begin, end).
  void multiply(const Product& product, int64_t begin, int64_t end) const;

 private:
  int64_t first_column(int64_t panel) const;
  int64_t offset_of(int64_t first_term, int64_t panel) const;

  int64_t depth_;
  int64_t columns_;
  int64_t panels_;
  // A deep matrix is summed in slabs of this many terms.
  int64_t slab_;
  Epilogue epilogue_;
  // The bias, and then [slab, panel, term, column].
  Scratch data_;
};

}  // namespace sampan::cpu::isa
