#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "core/float_mode.h"
#include "sampan/error.h"

namespace sampan {
namespace {

constexpr int kMaxThreads = 1024;
// Long enough to bridge the Python between two ops.
constexpr auto kSpinTime = std::chrono::microseconds(300);

std::atomic<int> chosen_count{0};
thread_local int local_limit = kMaxThreads;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// The nth number in a file, or 0 if there is none.
int64_t number_in(const char* path, int index) {
  FILE* file = std::fopen(path, "re");
  if (file == nullptr) return 0;
  char line[64] = {};
  char* cursor = std::fgets(line, sizeof line, file);
  std::fclose(file);
  int64_t number = 0;
  for (int i = 0; cursor != nullptr && i <= index; ++i) number = std::strtoll(cursor, &cursor, 10);
  return number;
}

int64_t cgroup_cores() {
  int64_t quota = number_in("/sys/fs/cgroup/cpu.max", 0);
  int64_t period = number_in("/sys/fs/cgroup/cpu.max", 1);
  if (quota <= 0) {
    quota = number_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
    period = number_in("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kMaxThreads;
}

int detect_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  int64_t count = setting != nullptr ? std::strtoll(setting, nullptr, 10) : 0;
  if (count <= 0) {
    cpu_set_t allowed;
    count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                : static_cast<int>(std::thread::hardware_concurrency());
    count = std::min(count, cgroup_cores());
  }
  return static_cast<int>(std::clamp<int64_t>(count, 1, kMaxThreads));
}

class Pool {
 public:
  // Returns false, having done nothing, if another caller has the pool.
  bool try_run(int threads, int64_t count, FunctionRef<void(int64_t)> task) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    start_workers(threads - 1);
    task_ = &task;
    count_ = count;
    float_mode_ = FloatMode::current();
    helpers_.store(threads - 1, std::memory_order_relaxed);
    unfinished_.store(count, std::memory_order_relaxed);
    // The caller keeps task 0, so that repeated jobs find their data in the same core's cache.
    unclaimed_.store(count - 1);
    if (sleepers_.load() > 0) {
      alarm_.fetch_add(1);
      alarm_.notify_all();
    }
    {
      const ThreadLimit nested(1);
      run_task(0);
      run_unclaimed();
    }
    for (int spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins) {
      spins < 2000 ? relax() : std::this_thread::yield();
    }
    const std::exception_ptr error = std::exchange(error_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  void start_workers(int wanted) {
    if (workers_ >= wanted) return;
    // Workers inherit a full mask, so signals reach the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; workers_ < wanted; ++workers_) std::thread([this, index = workers_] { serve(index); }).detach();
    } catch (const std::system_error&) {
      chosen_count = workers_ + 1;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void run_task(int64_t index) {
    try {
      const FloatMode mode(float_mode_);
      if (!failed_.load(std::memory_order_relaxed)) (*task_)(index);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    unfinished_.fetch_sub(1, std::memory_order_release);
  }

  // The job cannot end while a claimed task is unfinished, so its fields are read only after a claim.
  void run_unclaimed() {
    int64_t left = unclaimed_.load();
    while (left > 0) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      run_task(count_ - left);
      left = unclaimed_.load();
    }
  }

  bool has_work(int worker) const { return unclaimed_.load() > 0 && worker < helpers_.load(std::memory_order_relaxed); }

  void wait_for_work(int worker) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int spins = 1; !has_work(worker); ++spins) {
      relax();
      if (spins % 256 != 0) continue;
      if (std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
        continue;
      }
      const uint32_t alarm = alarm_.load();
      sleepers_.fetch_add(1);
      if (!has_work(worker)) alarm_.wait(alarm);
      sleepers_.fetch_sub(1);
      return;
    }
  }

  [[noreturn]] void serve(int worker) {
    local_limit = 1;
    while (true) {
      wait_for_work(worker);
      if (has_work(worker)) run_unclaimed();
    }
  }

  alignas(64) std::atomic<int64_t> unclaimed_{0};
  std::atomic<int> helpers_{0};
  const FunctionRef<void(int64_t)>* task_ = nullptr;
  int64_t count_ = 0;
  uint64_t float_mode_ = 0;
  std::atomic<bool> failed_{false};
  alignas(64) std::atomic<int64_t> unfinished_{0};
  alignas(64) std::atomic<bool> taken_{false};
  std::atomic<int> sleepers_{0};
  std::atomic<uint32_t> alarm_{0};
  int workers_ = 0;
  std::exception_ptr error_;
};

// Never destroyed, as its threads outlive static destructors. A forked child has none of them and starts afresh.
Pool& pool() {
  static Pool* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&pool()) Pool; });
    return new Pool;
  }();
  return *instance;
}

}  // namespace

int thread_count() {
  int count = chosen_count.load(std::memory_order_relaxed);
  if (count == 0) chosen_count = count = detect_thread_count();
  return std::min(count, local_limit);
}

void set_thread_count(int count) {
  check(count >= 1 && count <= kMaxThreads, "set_thread_count", "the count must be from 1 to ", kMaxThreads, ", not ",
        count);
  chosen_count = count;
}

ThreadLimit::ThreadLimit(int count) : before_(local_limit) { local_limit = std::clamp(count, 1, before_); }
ThreadLimit::~ThreadLimit() { local_limit = before_; }

void parallel_tasks(int64_t count, FunctionRef<void(int64_t)> run) {
  const int threads = count > 1 ? thread_count() : 1;
  if (threads > 1 && pool().try_run(threads, count, run)) return;
  for (int64_t task = 0; task < count; ++task) run(task);
}

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> run) {
  if (count <= 0) return;
  const int64_t most = count / std::max<int64_t>(grain, 1);
  const int64_t ranges = most > 1 ? std::min<int64_t>(most, thread_count()) : 1;
  if (ranges == 1) return run(0, count);
  const auto boundary = [&](int64_t range) { return count / ranges * range + std::min(range, count % ranges); };
  parallel_tasks(ranges, [&](int64_t range) { run(boundary(range), boundary(range + 1)); });
}

}  // namespace sampan
