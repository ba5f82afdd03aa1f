#pragma once

#include <optional>
#include <vector>

#include "compiler/editor.h"

namespace sampan::compiler {

// x * factor + shift in float32, with finite constants that vary along one axis of x at most.
struct Affine {
  static constexpr int kNoAxis = -1;

  Value x;
  int axis = kNoAxis;
  // Each has one element, or one for each position along the axis.
  std::vector<float> factors{1};
  std::vector<float> shifts{0};

  float factor(size_t position = 0) const { return factors[factors.size() == 1 ? 0 : position]; }
  float shift(size_t position = 0) const { return shifts[shifts.size() == 1 ? 0 : position]; }
  bool is_uniform() const { return axis == kNoAxis; }
  bool varies_only_along(int allowed) const { return is_uniform() || axis == allowed; }
  bool scales() const { return factors.size() > 1 || factor() != 1; }
};

// Of arithmetic with a constant, or a batch norm with stored statistics.
std::optional<Affine> affine_of(const Value& y);
// Nothing if they vary along different axes.
std::optional<Affine> compose(const Affine& outer, const Affine& inner);
Value emit(const Affine& affine);

// y as a uniform map of each of the values that lead to it through uniform maps, starting with y itself.
std::vector<Affine> uniform_origins(const Value& y);
// y as a uniform map of x.
std::optional<Affine> uniform_map(const Value& y, const Value& x);

}  // namespace sampan::compiler
