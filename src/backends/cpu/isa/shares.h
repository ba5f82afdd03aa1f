// How prepared layers divide their work among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "backends/cpu/isa/gemm_tile.h"
#include "core/allocator.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {

/// The threads that so many multiply-adds repay.
inline int64_t threads_for(int64_t work) { return std::clamp<int64_t>(work >> 17, 1, thread_count()); }

/// Cuts [0, count) into a share for each thread, so that a thread reads what it wrote in the layer before, and each
/// share into equal pieces of about `limit` or less. A thread that has done its own takes the pieces that others have
/// left. `make_worker()` gives each thread the function that it calls with the two ends of a piece.
template <typename MakeWorker>
void share_pieces(int64_t count, int64_t threads, int64_t limit, int64_t unit, MakeWorker make_worker) {
  threads = std::min(threads, count);
  const int64_t piece = even_piece(ceil_div(count, threads), limit, unit);
  if (threads == 1) {
    auto worker = make_worker();
    for (int64_t at = 0; at < count; at += piece) worker(at, std::min(count, at + piece));
    return;
  }
  struct alignas(64) Progress {
    std::atomic<int64_t> done;
  };
  std::vector<Progress> shares(threads);
  parallel_tasks(threads, [&](int64_t own) {
    auto worker = make_worker();
    for (int64_t i = 0; i < threads; ++i) {
      const int64_t share = (own + i) % threads;
      const int64_t begin = count * share / threads, end = count * (share + 1) / threads;
      for (int64_t at = 0; (at = begin + shares[share].done.fetch_add(piece, std::memory_order_relaxed)) < end;) {
        worker(at, std::min(end, at + piece));
      }
    }
  });
}

/// Working memory for a thread to keep, which is then already in its core's cache.
class KeptSpace {
 public:
  /// Uninitialised, and good until the next call.
  float* floats(int64_t count) {
    if (count > capacity_) {
      memory_ = Scratch(static_cast<size_t>(count) * sizeof(float));
      capacity_ = count;
    }
    return memory_.as<float>();
  }

 private:
  Scratch memory_;
  int64_t capacity_ = 0;
};

}  // namespace sampan::cpu::isa
