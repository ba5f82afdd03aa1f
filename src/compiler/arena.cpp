#include "compiler/arena.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>

namespace sampan::compiler {

// Mapped, and not taken from the allocator, which would keep each size that the arena has grown out of.
struct Arena::Slot {
  static constexpr size_t kCount = 256;
  static constexpr size_t kHugePage = 2 << 20;
  static Slot pool[kCount];

  // No lock, which a fork could leave held.
  bool try_take() {
    return !is_taken.load(std::memory_order_relaxed) && !is_taken.exchange(true, std::memory_order_acquire);
  }
  void give_back() { is_taken.store(false, std::memory_order_release); }

  void clear() {
    if (bytes > 0) munmap(memory, bytes);
    bytes = 0;
  }

  // Growing moves the pages that are already there, so only the new ones are faulted in.
  bool reserve(size_t wanted) {
    if (wanted <= bytes) return true;
    if (wanted > kHugePage / 2) wanted = (wanted + kHugePage - 1) / kHugePage * kHugePage;
    void* grown = bytes > 0 ? mremap(memory, bytes, wanted, MREMAP_MAYMOVE)
                            : mmap(nullptr, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (grown == MAP_FAILED) return false;
    madvise(grown, wanted, MADV_HUGEPAGE);
    memory = grown;
    bytes = wanted;
    return true;
  }

  std::atomic<bool> is_taken{false};
  void* memory = nullptr;
  size_t bytes = 0;
};

Arena::Slot Arena::Slot::pool[kCount];

Arena::Arena(size_t bytes) {
  if (bytes == 0) return;
  for (Slot& slot : Slot::pool) {
    if (!slot.try_take()) continue;
    slot_ = &slot;
    if (slot.reserve(bytes)) data_ = static_cast<std::byte*>(slot.memory);
    return;
  }
}

Arena::~Arena() {
  if (slot_ != nullptr) slot_->give_back();
}

bool Arena::contains(const std::byte* address) const {
  return data_ != nullptr && reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_) < slot_->bytes;
}

size_t release_idle_arenas() {
  size_t bytes = 0;
  for (Arena::Slot& slot : Arena::Slot::pool) {
    if (!slot.try_take()) continue;
    bytes += slot.bytes;
    slot.clear();
    slot.give_back();
  }
  return bytes;
}

}  // namespace sampan::compiler
