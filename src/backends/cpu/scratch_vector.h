#pragma once

#include <cstddef>
#include <vector>

#include "core/allocator.h"

namespace sampan::cpu {

template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class Other>
  ScratchAllocator(const ScratchAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_host(count * sizeof(T))); }
  void deallocate(T* block, size_t /*count*/) { free_host(block); }
  friend bool operator==(const ScratchAllocator&, const ScratchAllocator&) = default;
};

// Reuses the blocks that tensors free, where a plain vector of that size would fault in new pages on every call.
template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

}  // namespace sampan::cpu
