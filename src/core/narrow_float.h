#pragma once

#include <bit>
#include <cstdint>

namespace sampan {

// A float of 8 or 16 bits. Conversion rounds to nearest even. Without kInfinite (e4m3fn) the top exponent holds
// ordinary numbers and one NaN, and overflow saturates.
template <class Bits, int kExponentBits, int kFractionBits, bool kInfinite = true>
class NarrowFloat {
 public:
  NarrowFloat() = default;
  explicit NarrowFloat(float value) : bits_(encode(std::bit_cast<uint32_t>(value))) {}

  explicit operator float() const {
    const uint32_t magnitude = bits_ & kMagnitudeMask;
    uint32_t wide = magnitude << kDropped;
    if constexpr (kRebias != 0) {
      const float small = static_cast<float>(static_cast<int32_t>(magnitude)) * kSmallest;
      wide = magnitude < (1U << kFractionBits) ? std::bit_cast<uint32_t>(small) : wide + kRebias;
      wide = magnitude >= kFirstSpecial ? wide | kWideInfinity : wide;
    }
    return std::bit_cast<float>(wide | (static_cast<uint32_t>(bits_) >> kSignShift << 31));
  }

 private:
  static constexpr int kSignShift = kExponentBits + kFractionBits;
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr uint32_t kMagnitudeMask = (1U << kSignShift) - 1;
  static constexpr uint32_t kRebias = (128U - (1U << (kExponentBits - 1))) << 23;
  static constexpr uint32_t kFirstSpecial =
      kInfinite ? kMagnitudeMask >> kFractionBits << kFractionBits : kMagnitudeMask;
  static constexpr uint32_t kOverflow = kInfinite ? kFirstSpecial : kFirstSpecial - 1;
  static constexpr uint32_t kWideInfinity = 0x7f800000;
  static constexpr uint32_t kWideSmallestNormal = kRebias + (1U << 23);
  static constexpr float kSmallest = std::bit_cast<float>(kWideSmallestNormal) / (1 << kFractionBits);

  static Bits encode(uint32_t wide) {
    const uint32_t magnitude = wide & 0x7fffffff;
    uint32_t narrow = (magnitude - kRebias + (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1)) >> kDropped;
    if constexpr (kRebias != 0) {
      // Adding this makes the hardware round a subnormal result into the low bits.
      constexpr float kAligner = kSmallest * (1 << 23);
      const uint32_t small = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + kAligner);
      narrow = magnitude < kWideSmallestNormal ? small - std::bit_cast<uint32_t>(kAligner) : narrow;
    }
    narrow = narrow > kOverflow ? kOverflow : narrow;
    narrow = magnitude > kWideInfinity ? kMagnitudeMask : narrow;
    return static_cast<Bits>(narrow | (wide >> 31 << kSignShift));
  }

  Bits bits_;
};

using Float16 = NarrowFloat<uint16_t, 5, 10>;
using BFloat16 = NarrowFloat<uint16_t, 8, 7>;
using Float8E4M3 = NarrowFloat<uint8_t, 4, 3, false>;
using Float8E5M2 = NarrowFloat<uint8_t, 5, 2>;

}  // namespace sampan
