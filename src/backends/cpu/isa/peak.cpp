#include "backends/cpu/isa/table.h"
#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa {

int64_t multiply_adds(int64_t steps) {
  // Enough independent sums to hide the latency of every unit, and few enough for 16 registers.
  constexpr int kChains = 12;
  volatile float opaque = 0.5F;
  const Vec factor = broadcast(opaque);
  Vec sums[kChains];
#pragma GCC unroll kChains
  for (Vec& sum : sums) sum = broadcast(opaque);
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll kChains
    for (Vec& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll kChains
  for (const Vec& sum : sums) opaque = sum[0] + sum[kLanes - 1];
  return 2 * steps * kChains * kLanes;
}

}  // namespace sampan::cpu::isa
