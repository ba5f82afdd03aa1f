#include "backends/cpu/isa/vector_math.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "testing.h"

namespace {

namespace isa = sampan::cpu::isa;
using isa::kInfinity;
using isa::kLanes;
using isa::Vec;

// In units in the last place. NaN, infinities and signed zeros must be matched exactly.
double error_of(float found, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(found) ? 0 : kInfinity;
  if (std::isinf(rounded) || exact == 0)
    return found == rounded && std::signbit(found) == std::signbit(rounded) ? 0 : kInfinity;
  if (std::isnan(found)) return kInfinity;
  return std::abs(found - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

double worst_error(Vec (*function)(Vec), double (*exact)(double)) {
  double worst = 0;
  const auto try_at = [&](float x) { worst = std::max(worst, error_of(function(isa::broadcast(x))[1], exact(x))); };
  for (uint64_t bits = 0; bits >> 32 == 0; bits += 65521) try_at(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (const float x : {-0.0F, 1.0F, -1.0F, 88.72F, 88.73F, kInfinity, -kInfinity, std::numeric_limits<float>::max()})
    try_at(x);
  for (int quarter_turns = 1; quarter_turns < 50000; quarter_turns += 7)
    try_at(static_cast<float>(quarter_turns * M_PI_2));
  return worst;
}

TEST(VectorMath, IsWithinThreeUlpOfTheCLibrary) {
  EXPECT_LE(worst_error(isa::exp, std::exp), 3);
  EXPECT_LE(worst_error(isa::expm1, std::expm1), 3);
  EXPECT_LE(worst_error(isa::log, std::log), 3);
  EXPECT_LE(worst_error(isa::log1p, std::log1p), 3);
  EXPECT_LE(worst_error(isa::tanh, std::tanh), 3);
  EXPECT_LE(worst_error(isa::erf, std::erf), 3);
  EXPECT_LE(worst_error(isa::sin, std::sin), 3);
  EXPECT_LE(worst_error(isa::cos, std::cos), 3);
  EXPECT_LE(worst_error(isa::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }), 3);
}

TEST(Vector, TransposesInRegisters) {
  Vec rows[kLanes];
  for (int row = 0; row < kLanes; ++row) rows[row] = isa::to_float(isa::lane_indices() + 100 * row);
  isa::transpose(rows);
  for (int row = 0; row < kLanes; ++row)
    EXPECT_FALSE(isa::any(isa::to_int(rows[row]) != isa::lane_indices() * 100 + row));
}

}  // namespace
