#include "compiler/sizes.h"

#include <algorithm>

#include "core/symbolic.h"
#include "sampan/error.h"

namespace sampan::compiler {
namespace {

constexpr int64_t kSamples[] = {1, 2, 3, 4, 7, 16, 33, 64, 94, 125, 224, 255, 641, 1024, 3001};

bool agree_on_samples(Size a, Size b) {
  constexpr int kCount = std::size(kSamples);
  for (int first = 0; first < kCount; ++first) {
    const auto sample = [&](int number) { return Size(kSamples[(first + number) % kCount] + number / kCount); };
    if (substitute(a, sample) != substitute(b, sample)) return false;
  }
  return true;
}

}  // namespace

bool seem_equal(const Shape& a, const Shape& b) {
  try {
    return std::ranges::equal(
        a, b, [](Size x, Size y) { return x == y || (x.is_symbolic() && y.is_symbolic() && agree_on_samples(x, y)); });
  } catch (const Error&) {
    return false;
  }
}

}  // namespace sampan::compiler
