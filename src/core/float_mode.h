#pragma once

#include <cstdint>

namespace sampan {

// How this thread's arithmetic rounds and treats subnormal numbers. A task of the pool runs in its caller's mode.
class FloatMode {
 public:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushesSubnormals = 0x8040;
  static uint64_t current() { return __builtin_ia32_stmxcsr() & ~kRaisedFlags; }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushesSubnormals = uint64_t{1} << 24;
  static uint64_t current() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
#else
  static constexpr uint64_t kFlushesSubnormals = 0;
  static uint64_t current() { return 0; }
#endif

  // Holds while it lives.
  explicit FloatMode(uint64_t mode) : before_(current()), changes_(mode != before_) {
    if (changes_) set(mode);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() {
    if (changes_) set(before_);
  }

 private:
  static constexpr uint64_t kRaisedFlags = 0x3F;

  static void set([[maybe_unused]] uint64_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode));
#elif defined(__aarch64__)
    asm volatile("msr fpcr, %0" : : "r"(mode));
#endif
  }

  uint64_t before_;
  bool changes_;
};

}  // namespace sampan
