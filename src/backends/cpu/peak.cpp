#include "backends/cpu/peak.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "backends/cpu/instruction_set.h"
#include "core/thread_pool.h"

namespace sampan::cpu {

double peak_flops() {
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 50;
  constexpr int64_t kSteps = 1 << 20;
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::atomic<int64_t> operations = 0;
    const Clock::time_point start = Clock::now();
    parallel_tasks(thread_count(), [&](int64_t /*task*/) { operations += isa_kernels().multiply_adds(kSteps); });
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    best = std::max(best, static_cast<double>(operations) / elapsed.count());
  }
  return best;
}

}  // namespace sampan::cpu
