#include "backends/cpu/recurrent_groups.h"

#include <algorithm>

#include "backends/cpu/caches.h"
#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"

namespace sampan::cpu {
namespace {

// Products in a whole call, below which other threads are not worth waking.
constexpr double kParallelWork = 1 << 18;

// Deals the sequences out, longest first, so that the groups have about the same work.
std::vector<std::vector<SequenceRows>> deal(std::vector<SequenceRows> sequences, size_t count, bool reverse) {
  std::ranges::sort(sequences, std::greater(), &SequenceRows::length);
  std::vector<std::vector<SequenceRows>> groups(count);
  for (size_t i = 0; i < sequences.size(); ++i) {
    const SequenceRows& rows = sequences[i];
    groups[i % count].push_back(reverse ? SequenceRows{rows.index, rows.row(rows.length - 1), -rows.step, rows.length}
                                        : rows);
  }
  return groups;
}

}  // namespace

void for_each_group(const RecurrentWork& work, FunctionRef<void(int direction, std::span<const SequenceRows>)> run) {
  int64_t rows = 0;
  for (const SequenceRows& sequence : work.sequences) rows += sequence.length;
  const bool is_small =
      static_cast<double>(rows * work.directions) * static_cast<double>(work.weight_size) < kParallelWork;
  const bool stays_cached = work.weight_size * int64_t{sizeof(float)} <= cache_sizes().l2;
  const int64_t threads = is_small ? 1 : thread_count();
  const int64_t groups =
      stays_cached ? std::clamp<int64_t>(threads / work.directions, 1, std::ssize(work.sequences)) : 1;
  const std::vector<std::vector<SequenceRows>> dealt[] = {
      deal(work.sequences, static_cast<size_t>(groups), work.reverse),
      deal(work.sequences, static_cast<size_t>(groups), !work.reverse)};
  const auto run_task = [&](int64_t task) {
    run(static_cast<int>(task / groups), dealt[task / groups][static_cast<size_t>(task % groups)]);
  };
  const int64_t tasks = work.directions * groups;
  if (!is_small && stays_cached && tasks > 1) return parallel_tasks(tasks, run_task);
  for (int64_t task = 0; task < tasks; ++task) run_task(task);
}

float* start_state(const Tensor& first, const Tensor& state) {
  auto* data = allocate<float>(state);
  first.defined() ? copy(first, state) : fill(state, 0);
  return data;
}

}  // namespace sampan::cpu
