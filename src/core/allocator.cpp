#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "sampan/error.h"

namespace sampan {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLargestRequest = size_t{1} << 46;
#if defined(__SANITIZE_ADDRESS__)
constexpr size_t kSmallestCached = kLargestRequest;
#else
constexpr size_t kSmallestCached = 16 << 10;
#endif
constexpr size_t kSmallestMapped = 256 << 10;
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kSlack = 16 << 20;
constexpr size_t kClassesPerDoubling = 8;
constexpr size_t kClassCount = 48 * kClassesPerDoubling;
// Mapped blocks start at staggered offsets, so that the streams of one loop do not fight for the same cache sets.
constexpr size_t kStagger = 5 * kAlignment;
constexpr size_t kStaggerCount = 12;
constexpr size_t kOverhead = 4096;

// Sits just before the memory that is handed out.
struct Block {
  void* base = nullptr;
  size_t capacity = 0;  // 0 for a block too small to keep
  Block* older = nullptr;
  uint64_t freed_at = 0;
};

size_t class_of(size_t bytes) {
  const size_t shift = static_cast<size_t>(std::bit_width(bytes - 1)) - 4;
  return shift * kClassesPerDoubling + ((bytes - 1) >> shift) - kClassesPerDoubling;
}

size_t capacity_of(size_t size_class) {
  return (size_class % kClassesPerDoubling + kClassesPerDoubling + 1) << (size_class / kClassesPerDoubling);
}

Block* place_block(void* base, size_t offset, size_t capacity) {
  if (base == nullptr) return nullptr;
  char* data = static_cast<char*>(base) + offset + sizeof(Block);
  data += -reinterpret_cast<uintptr_t>(data) % kAlignment;
  return new (data - sizeof(Block)) Block{base, capacity};
}

Block* small_block(size_t bytes, size_t capacity) {
  return place_block(std::malloc(bytes + sizeof(Block) + kAlignment - alignof(std::max_align_t)), 0, capacity);
}

Block* new_block(size_t capacity, uint64_t serial) {
  if (capacity < kSmallestMapped) return small_block(capacity, capacity);
  void* base = mmap(nullptr, capacity + kOverhead, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  if (capacity >= kHugePage) madvise(base, capacity + kOverhead, MADV_HUGEPAGE);
  return place_block(base, serial % kStaggerCount * kStagger, capacity);
}

void delete_block(const Block* block) {
  if (block->capacity < kSmallestMapped) return std::free(block->base);
  munmap(block->base, block->capacity + kOverhead);
}

class BlockCache {
 public:
  Block* take(size_t bytes) {
    const size_t wanted = class_of(bytes);
    const std::lock_guard lock(mutex_);
    Block* block = nullptr;
    for (size_t size_class = wanted; block == nullptr && size_class < wanted + 3; ++size_class) block = pop(size_class);
    if (block == nullptr) block = create(capacity_of(wanted));
    if (block == nullptr) return nullptr;
    use_.in_use += block->capacity;
    use_.peak = std::max(use_.peak, use_.in_use);
    return block;
  }

  void keep(Block* block) {
    const std::lock_guard lock(mutex_);
    block->freed_at = ++clock_;
    block->older = std::exchange(newest_[class_of(block->capacity)], block);
    use_.in_use -= block->capacity;
    use_.cached += block->capacity;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
    use_.peak = use_.in_use;
  }

  MemoryUse use() {
    const std::lock_guard lock(mutex_);
    return use_;
  }

  std::mutex& mutex() { return mutex_; }

 private:
  Block* pop(size_t size_class) {
    Block* block = newest_[size_class];
    if (block == nullptr) return nullptr;
    newest_[size_class] = block->older;
    use_.cached -= block->capacity;
    return block;
  }

  Block* create(size_t capacity) {
    const size_t needed = use_.in_use + capacity;
    const size_t peak = std::max(use_.peak, needed);
    shrink_to(peak + peak / 4 + kSlack - needed);
    if (Block* block = new_block(capacity, ++clock_)) return block;
    shrink_to(0);
    return new_block(capacity, clock_);
  }

  // Empties the size classes that have been idle longest.
  void shrink_to(size_t bytes) {
    while (use_.cached > bytes) {
      const auto last_use = [](const Block* block) { return block != nullptr ? block->freed_at : UINT64_MAX; };
      const auto idle = static_cast<size_t>(std::ranges::min_element(newest_, {}, last_use) - newest_.begin());
      while (use_.cached > bytes && newest_[idle] != nullptr) delete_block(pop(idle));
    }
  }

  std::mutex mutex_;
  std::array<Block*, kClassCount> newest_{};
  MemoryUse use_;
  uint64_t clock_ = 0;
};

// Never destroyed, as tensors may outlive static destructors.
BlockCache& cache() {
  static BlockCache* const instance = [] {
    const auto unlock = [] { cache().mutex().unlock(); };
    pthread_atfork([] { cache().mutex().lock(); }, unlock, unlock);
    return new BlockCache;
  }();
  return *instance;
}

}  // namespace

void* allocate_host(size_t bytes) {
  Block* block = nullptr;
  if (bytes < kLargestRequest) block = bytes < kSmallestCached ? small_block(bytes, 0) : cache().take(bytes);
  if (block == nullptr) fail(ErrorKind::kMemory, "cpu", "out of memory: cannot allocate ", bytes >> 20, " MiB");
  return block + 1;
}

void free_host(void* block) noexcept {
  if (block == nullptr) return;
  Block* header = static_cast<Block*>(block) - 1;
  header->capacity == 0 ? delete_block(header) : cache().keep(header);
}

void release_cached_memory() { cache().clear(); }
MemoryUse host_memory_use() { return cache().use(); }

}  // namespace sampan
