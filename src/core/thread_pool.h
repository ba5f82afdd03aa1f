#pragma once

#include <cstdint>

#include "sampan/function_ref.h"

// One pool serves the process. Its threads start on first use, and again after a fork. A call made from inside a task,
// or while another thread has the pool, runs on the calling thread. The first exception is thrown to the caller.
namespace sampan {

// OMP_NUM_THREADS if set, or else the cores that affinity and the cgroup's quota allow.
int thread_count();
void set_thread_count(int count);

// Limits the threads that calls from this thread use, while it lives.
class ThreadLimit {
 public:
  explicit ThreadLimit(int count);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int before_;
};

// Hands out the tasks in order, to whichever thread is free.
void parallel_tasks(int64_t count, FunctionRef<void(int64_t task)> run);
// Cuts [0, count) into at most one range a thread, each of at least `grain`.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t begin, int64_t end)> run);

}  // namespace sampan
