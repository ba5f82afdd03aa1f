#include "core/allocator.h"

#include <atomic>
#include <cstdint>
#include <random>
#include <thread>
#include <vector>

#include "sampan/error.h"
#include "testing.h"

namespace sampan {
namespace {

size_t random_length(std::mt19937& random, unsigned most_bits) {
  const size_t scale = size_t{1} << (random() % most_bits);
  return scale + random() % scale;
}

// Marks both ends of each block, and counts the blocks that were misaligned or lost a mark.
int churn(unsigned seed) {
  struct Held {
    Scratch memory;
    size_t bytes = 0;
    uint8_t mark = 0;
  };
  std::mt19937 random(seed);
  std::vector<Held> held(32);
  int faults = 0;
  for (int step = 0; step < 2000; ++step) {
    Held& slot = held[random() % held.size()];
    const uint8_t* old = slot.memory.as<uint8_t>();
    if (old != nullptr) faults += old[0] != slot.mark || old[slot.bytes - 1] != slot.mark;
    const size_t bytes = random_length(random, 20);
    slot = {Scratch(bytes), bytes, static_cast<uint8_t>(random())};
    auto* data = slot.memory.as<uint8_t>();
    faults += reinterpret_cast<uintptr_t>(data) % 64 != 0;
    data[0] = data[bytes - 1] = slot.mark;
  }
  return faults;
}

TEST(Allocator, GivesAlignedSeparateBlocksToConcurrentThreads) {
  const size_t before = host_memory_use().in_use;
  std::atomic<int> faults{0};
  std::vector<std::thread> threads(4);
  for (unsigned seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::thread([&faults, seed] { faults += churn(seed); });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(faults.load(), 0);
  EXPECT_EQ(host_memory_use().in_use, before);
}

TEST(Allocator, RefusesTheImpossible) {
  for (const size_t bytes : {size_t{1} << 50, SIZE_MAX}) {
    try {
      free_host(allocate_host(bytes));
      ADD_FAILURE() << "allocated " << bytes;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kMemory);
    }
  }
  EXPECT_TRUE(Scratch(0).as<char>() != nullptr);
}

// Under AddressSanitizer nothing is kept, so that it sees every use after a free.
#if !defined(__SANITIZE_ADDRESS__)
TEST(Allocator, ReusesAFreedBlockUntilTheCacheIsReleased) {
  release_cached_memory();
  const auto address_of_new = [](size_t bytes) { return reinterpret_cast<uintptr_t>(Scratch(bytes).as<char>()); };
  const uintptr_t first = address_of_new(1'000'000);
  EXPECT_EQ(address_of_new(990'000), first);
  EXPECT_GE(host_memory_use().cached, 1'000'000);
  release_cached_memory();
  EXPECT_EQ(host_memory_use().cached, 0);
}

TEST(Allocator, KeepsWithinItsBoundAsSizesVary) {
  release_cached_memory();
  std::mt19937 random(0);
  std::vector<Scratch> held(8);
  for (int step = 0; step < 2000; ++step) {
    held[random() % held.size()] = Scratch(random_length(random, 25));
    const MemoryUse use = host_memory_use();
    ASSERT_LE(use.in_use + use.cached, use.peak + use.peak / 4 + (16 << 20)) << "at step " << step;
  }
  held.clear();
  release_cached_memory();
}
#endif

}  // namespace
}  // namespace sampan
