#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "sampan/ref.h"

namespace sampan {

class Device;

// NOTE [Channels-last]
// A kernel may lay out a result of shape [N, C, ...] with C innermost. That is a state of the storage, which no view
// shares: every handle on it has the whole shape, and `strides_of` gives the real strides. The first view, pointer or
// export calls `make_row_major` (graph/layout.h), which converts it once for all of them. `apply` pins the layout while
// a kernel runs.
class Storage final : public RefCounted {
 public:
  Storage(Device& device, size_t bytes);
  // Memory that belongs to someone else, and lives as long as `owner`, if there is one.
  Storage(Device& device, void* data, size_t bytes, std::shared_ptr<void> owner);
  ~Storage() override;

  Device& device() const { return *device_; }
  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  void* owner() const { return owner_.get(); }

  // Every write bumps `writes`, which is what caches of derived data watch.
  uint64_t writes() const { return writes_; }
  // Only writes that autograd must not overlook bump `version`.
  uint64_t version() const { return version_; }
  void note_write(bool tracked) {
    ++writes_;
    if (tracked) ++version_;
  }

  // Whether code outside the library may hold a pointer to the memory.
  bool is_exposed() const { return exposed_; }
  void expose() { exposed_ = true; }

  bool is_channels_last() const { return channels_last_.load(std::memory_order_acquire); }
  void mark_channels_last() { channels_last_.store(true, std::memory_order_release); }
  void pin_layout();
  void unpin_layout() { pins_.fetch_sub(1, std::memory_order_release); }
  // Takes over the memory of a row-major copy, once no kernel has the layout pinned.
  void adopt_row_major(Storage& copy);

 private:
  static constexpr size_t kInlineBytes = 32;

  Device* device_;
  std::byte* data_;
  size_t bytes_;
  std::shared_ptr<void> owner_;
  uint64_t writes_ = 0;
  uint64_t version_ = 0;
  std::atomic<int> pins_{0};  // -1 during a conversion
  std::atomic<bool> channels_last_{false};
  bool exposed_ = false;
  bool owns_data_ = false;
  alignas(16) std::byte inline_[kInlineBytes];
};

}  // namespace sampan
