// The register tile of convolutions. It finds its left operand through two tables, so patches need not be copied.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/isa/vector.h"
#include "ops/epilogue.h"

namespace sampan::cpu::isa {

// NOTE [Folds]. Result channels that would fill only part of a vector take `fold` neighbouring lanes each. Those lanes
// sum as many neighbouring source channels, which one load repeats across the vector, and are added up at the end. So
// 24 channels fill three vectors of 16 lanes, for half as many steps.
struct Panel {
  int64_t first = 0;
  int64_t columns = 0;
  int vectors = 1;
  int fold = 1;

  // The columns, with their padding.
  int64_t width() const { return vectors * kLanes / fold; }
  // Of the filters, the rows are `width` apart only on average.
  int64_t index(int64_t row, int64_t column) const { return (row / fold * width() + column) * fold + row % fold; }
};

// Cuts the result channels into panels. Only the last is folded or padded, and its fold divides `sources`.
std::vector<Panel> panels_of(int64_t sources, int64_t results);

// Any multiple of this many rows fills the tiles of most panels.
inline constexpr int kRowUnit = 4;

// Where one row starts in the source, and in the result and the residual.
struct Row {
  int64_t source;
  int64_t result;
};

// Floats that are fetched into the level 2 cache bit by bit, between the multiplications.
struct Upcoming {
  const float* data = nullptr;
  int64_t count = 0;
};

// result[row.result + j] = the sum over k of source[row.source + offsets[k]] * filters(k, j)
struct FilterProduct {
  const float* source = nullptr;
  const int64_t* offsets = nullptr;
  int64_t depth = 0;
  const float* filters = nullptr;
  // Null, or readable for a vector past the panel's end.
  const float* bias = nullptr;
  // Adds what the result holds.
  bool accumulate = false;
  const Epilogue* epilogue = nullptr;
  const float* residual = nullptr;
  float* result = nullptr;
  Upcoming upcoming;
};

void multiply_rows(const Panel& panel, const FilterProduct& product, std::span<const Row> rows);

}  // namespace sampan::cpu::isa
