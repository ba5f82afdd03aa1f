#include "sampan/size.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>

#include "core/symbolic.h"
#include "sampan/error.h"
#include "testing.h"

namespace sampan {
namespace {

// Symbols 0 and 1 are sizes, and symbol 2 may be negative.
using Values = std::array<int64_t, 3>;

// An expression, beside the value that plain arithmetic gives it.
struct Sample {
  Size size;
  int64_t value;
};

int64_t between(std::mt19937& random, int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); }

Values random_values(std::mt19937& random) {
  return {between(random, 0, 12), between(random, 0, 12), between(random, -12, 12)};
}

Sample random_expression(std::mt19937& random, const Values& values, int depth) {
  if (depth == 0) {
    const int number = static_cast<int>(random() % 5);
    if (number < 3) return {symbol(number, number == 2), values[static_cast<size_t>(number)]};
    const int64_t constant = between(random, -4, 8);
    return {constant, constant};
  }
  const Sample a = random_expression(random, values, depth - 1);
  const Sample b = random_expression(random, values, static_cast<int>(random() % depth));
  const auto floor_quotient = [&] { return static_cast<int64_t>(std::floor(static_cast<double>(a.value) / b.value)); };
  // clang-format off
  switch (random() % (b.value == 0 ? 5 : 7)) {
    case 0: return {a.size + b.size, a.value + b.value};
    case 1: return {a.size - b.size, a.value - b.value};
    case 2: return {a.size * b.size, a.value * b.value};
    case 3: return {min(a.size, b.size), std::min(a.value, b.value)};
    case 4: return {max(a.size, b.size), std::max(a.value, b.value)};
    case 5: return {a.size / b.size, floor_quotient()};
    default: return {a.size % b.size, a.value - floor_quotient() * b.value};
  }
  // clang-format on
}

TEST(Size, SimplifyingKeepsTheValue) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 20000; ++trial) {
    const Values values = random_values(random);
    const Sample sample = random_expression(random, values, 1 + trial % 3);
    const Size result = substitute(sample.size, [&](int number) { return Size(values[static_cast<size_t>(number)]); });
    ASSERT_EQ(result.value(), sample.value) << text(sample.size) << " at " << values;
  }
}

TEST(Size, ComparisonsClaimOnlyWhatHolds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const Values values = random_values(random);
    const Sample a = random_expression(random, values, trial % 3);
    const Sample b = random_expression(random, values, trial % 2);
    const bool sound = (a.value < b.value ? may_be_less(a.size, b.size) : !known_less(a.size, b.size)) &&
                       (a.value == b.value ? may_equal(a.size, b.size) : a.size != b.size);
    ASSERT_TRUE(sound) << text(a.size, " and ", b.size) << " at " << values;
  }
}

TEST(Size, EqualPolynomialsAreOneSize) {
  const Size n = symbol(0);
  const Size m = symbol(1);
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ((n + 3 - n).value(), 3);
  EXPECT_EQ((n * 4 + 9) / 4, n + 2);
  EXPECT_EQ(((n * 4 + 9) % 4).value(), 1);
  EXPECT_EQ(max(n, 0), n);
  EXPECT_TRUE(known_less(n, n + m + 1));
  EXPECT_FALSE(may_equal(n, n + 1));
}

TEST(Size, RefusesWhatHasNoAnswer) {
  EXPECT_THROW(symbol(0).value(), Error);
  EXPECT_THROW(symbol(0) / 0, Error);
  EXPECT_THROW(Size(1) % 0, Error);
  EXPECT_THROW(Size(INT64_MAX) + 1, Error);
  EXPECT_THROW(Size(INT64_MAX) * symbol(0) * 2, Error);
  EXPECT_THROW(element_count({int64_t{1} << 40, int64_t{1} << 40}), Error);
}

}  // namespace
}  // namespace sampan
