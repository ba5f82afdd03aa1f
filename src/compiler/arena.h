#pragma once

#include <cstddef>

namespace sampan::compiler {

// The host memory of one run, borrowed from a pool that all executables share. So models that run in turn, as a
// pipeline's do, use the same memory, and the pool holds what the largest runs at one time have needed.
class Arena {
 public:
  // Has no memory if that much cannot be had.
  explicit Arena(size_t bytes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  std::byte* data() const { return data_; }
  bool contains(const std::byte* address) const;

 private:
  struct Slot;
  friend size_t release_idle_arenas();

  Slot* slot_ = nullptr;
  std::byte* data_ = nullptr;
};

// Returns their bytes.
size_t release_idle_arenas();

}  // namespace sampan::compiler
