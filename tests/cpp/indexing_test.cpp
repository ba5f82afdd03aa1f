#include "sampan/ops/indexing.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "sampan/ops/creation.h"
#include "sampan/ops/random.h"
#include "sampan/ops/scan.h"
#include "sampan/ops/sorting.h"
#include "sampan/ops/subscript.h"
#include "testing.h"

namespace sampan {
namespace {

using Integers = std::vector<int64_t>;
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

Tensor integers_of(const Integers& values) { return from_vector(values, {values.size()}); }

TEST(Indexing, ReadsAndWritesThroughAReversedView) {
  const Tensor x = reshape(iota(6), {2, 3});
  const Subscripts items{{.start = -1, .stop = -Range::kEnd, .step = -1},
                         {.kind = Subscript::Kind::kTensor, .tensor = integers_of({-1, 0})}};
  EXPECT_TRUE(to_vector<int64_t>(get_item(x, items)) == Integers({5, 3, 2, 0}));
  set_item(x, items, integers_of({8, 9}));
  EXPECT_TRUE(to_vector<int64_t>(x) == Integers({9, 1, 8, 9, 4, 8}));
}

TEST(Indexing, RefusesExtremeIndices) {
  for (const int64_t index : {kLowest, kHighest}) {
    EXPECT_THROW(index_select(iota(3), integers_of({index})), Error);
    EXPECT_THROW(put_along_axis(iota(3), integers_of({index}), iota(1), 0), Error);
  }
}

TEST(Indexing, IntegersWrapAround) {
  EXPECT_TRUE(to_vector<int64_t>(cumsum(integers_of({kHighest, 1}), 0)) == Integers({kHighest, kLowest}));
  EXPECT_TRUE(to_vector<int64_t>(index_add(integers_of({kHighest}), iota(1), integers_of({1}))) == Integers({kLowest}));
}

TEST(Indexing, NonzeroStopsAtItsLastResult) {
  const Tensor found = nonzero(from_vector<int64_t>({0, 1, 0, 1, 0, 0, 0, 0, 0}, {3, 3}));
  EXPECT_TRUE(to_vector<int64_t>(found) == Integers({0, 1, 1, 0}));
}

TEST(Sorting, AgreesWithTheStandardLibrary) {
  const Tensor x = randint({1000}, -kHighest / 2, kHighest, fixed_key(1));
  Integers expected = to_vector<int64_t>(x);
  std::ranges::sort(expected);
  EXPECT_TRUE(to_vector<int64_t>(sort(x)) == expected);
}

TEST(Random, AShorterDrawIsTheStartOfALongerOne) {
  const auto draw = [](int64_t count) {
    const Tensor key = fixed_key(1);
    return to_vector<float>(dropout(truncated_normal({count}, 0, 1, -1, 1, DType::kFloat32, key), 0.5, 2, {}, key));
  };
  const std::vector<float> longest = draw(40000);
  for (const int64_t count : {0, 1, 63, 65, 1025}) {
    const std::vector<float> shorter = draw(count);
    EXPECT_TRUE(std::equal(shorter.begin(), shorter.end(), longest.begin())) << count;
  }
}

}  // namespace
}  // namespace sampan
