#pragma once

#include <cstddef>
#include <utility>

namespace sampan {

// Host memory, aligned to 64 bytes. Freed blocks are kept for reuse, within a bound: the memory in use and the memory
// kept never exceed the highest use so far by more than a quarter, plus 16 MiB. Throws an Error of kind kMemory.
void* allocate_host(size_t bytes);
void free_host(void* block) noexcept;
// Returns the kept blocks to the system, and forgets the highest use.
void release_cached_memory();

struct MemoryUse {
  size_t in_use = 0;
  size_t cached = 0;
  size_t peak = 0;
};
// Counts the blocks that are large enough to be kept.
MemoryUse host_memory_use();

// Uninitialised working memory for a kernel.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(size_t bytes) : block_(allocate_host(bytes)) {}
  Scratch(Scratch&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Scratch& operator=(Scratch&& other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Scratch() { free_host(block_); }

  template <class T>
  T* as() const {
    return static_cast<T*>(block_);
  }

 private:
  void* block_ = nullptr;
};

}  // namespace sampan
