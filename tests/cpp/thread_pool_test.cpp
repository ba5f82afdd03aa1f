#include "core/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/float_mode.h"
#include "sampan/error.h"
#include "testing.h"

namespace sampan {
namespace {

class FourThreads {
 public:
  FourThreads() { set_thread_count(4); }
  ~FourThreads() { set_thread_count(before_); }

 private:
  int before_ = thread_count();
};

bool visits_each_once(int64_t count, int64_t grain) {
  std::vector<int> visits(static_cast<size_t>(count));
  std::atomic<bool> too_fine{false};
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    if (end - begin < std::min(grain, count)) too_fine = true;
    for (int64_t i = begin; i < end; ++i) ++visits[static_cast<size_t>(i)];
  });
  return !too_fine && std::ranges::count(visits, 1) == count;
}

// Each task waits for all the others, which only as many threads at once can satisfy.
bool tasks_meet(int count) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  std::atomic<int> arrived{0};
  std::atomic<bool> met{true};
  parallel_tasks(count, [&](int64_t) {
    for (++arrived; arrived < count && met; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
    }
  });
  return met;
}

TEST(ThreadPool, CoversARangeOnceInPiecesOfAtLeastTheGrain) {
  const FourThreads threads;
  for (const int count : {0, 1, 3, 4, 5, 1001}) {
    for (const int grain : {0, 1, 2, 400, 5000}) EXPECT_TRUE(visits_each_once(count, grain)) << count << " " << grain;
  }
}

TEST(ThreadPool, WakesEveryThreadFromSleep) {
  const FourThreads threads;
  EXPECT_TRUE(tasks_meet(4));
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(tasks_meet(4));
}

TEST(ThreadPool, NestedCallsStayOnTheirThread) {
  const FourThreads threads;
  std::atomic<int> at_home{0};
  parallel_tasks(8, [&](int64_t) {
    const auto home = std::this_thread::get_id();
    parallel_tasks(8, [&](int64_t) { at_home += std::this_thread::get_id() == home; });
  });
  EXPECT_EQ(at_home.load(), 64);
}

TEST(ThreadPool, ServesConcurrentCallers) {
  const FourThreads threads;
  std::atomic<int> right{0};
  std::vector<std::thread> callers(6);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int count = 0; count < 300; ++count) right += visits_each_once(count, 1);
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(right.load(), 6 * 300);
}

TEST(ThreadPool, ThrowsATasksExceptionAndCarriesOn) {
  const FourThreads threads;
  for (const int culprit : {0, 1, 63}) {
    const auto task = [&](int64_t index) {
      if (index == culprit) throw std::domain_error("from a task");
    };
    EXPECT_THROW(parallel_tasks(64, task), std::domain_error);
    EXPECT_TRUE(visits_each_once(64, 1));
  }
}

TEST(ThreadPool, StartsAfreshInAChildForkedDuringAJob) {
  const FourThreads threads;
  std::atomic<int> busy{0};
  std::atomic<bool> forked{false};
  std::thread other([&] {
    parallel_tasks(4, [&](int64_t) {
      for (++busy; !forked;) std::this_thread::yield();
    });
  });
  while (busy < 4) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) _exit(tasks_meet(4) ? 0 : 1);
  forked = true;
  other.join();
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, TasksRunInTheCallersFloatMode) {
  const FourThreads threads;
  for (const uint64_t wanted : {FloatMode::current() | FloatMode::kFlushesSubnormals, FloatMode::current()}) {
    const FloatMode mode(wanted);
    std::atomic<int> started{0}, matching{0};
    parallel_tasks(4, [&](int64_t) {
      ++started;
      while (started < 4) std::this_thread::yield();
      matching += FloatMode::current() == wanted ? 1 : 0;
    });
    EXPECT_EQ(matching.load(), 4);
  }
}

TEST(ThreadPool, LimitsNestAndEnd) {
  const FourThreads threads;
  {
    const ThreadLimit two(2);
    const ThreadLimit three(3);
    std::atomic<int> ranges{0};
    parallel_for(100, 1, [&](int64_t, int64_t) { ++ranges; });
    EXPECT_EQ(ranges.load(), 2);
  }
  EXPECT_EQ(thread_count(), 4);
  EXPECT_THROW(set_thread_count(0), Error);
}

}  // namespace
}  // namespace sampan
