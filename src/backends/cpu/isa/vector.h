// The float vector of the instruction set being built. `+ - * /`, comparisons and `mask ? a : b` work lane by lane,
// with scalars too. Defining SAMPAN_VECTOR_BYTES emulates another width, to test its tiling on any machine.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX512F__)
#define SAMPAN_NATIVE_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define SAMPAN_NATIVE_VECTOR_BYTES 32
#else
#define SAMPAN_NATIVE_VECTOR_BYTES 16
#endif

#ifndef SAMPAN_VECTOR_BYTES
#define SAMPAN_VECTOR_BYTES SAMPAN_NATIVE_VECTOR_BYTES
#endif

#if SAMPAN_VECTOR_BYTES != SAMPAN_NATIVE_VECTOR_BYTES
#pragma GCC diagnostic ignored "-Wpsabi"
#elif defined(__AVX512F__)
#define SAMPAN_VECTOR_AVX512
#include <immintrin.h>
#elif defined(__AVX2__)
#define SAMPAN_VECTOR_AVX2
#include <immintrin.h>
#elif defined(__SSE2__)
#define SAMPAN_VECTOR_SSE2
#include <emmintrin.h>
#elif defined(__aarch64__)
#define SAMPAN_VECTOR_NEON
#include <arm_neon.h>
#endif

#define SAMPAN_INLINE [[gnu::always_inline]] inline

namespace sampan::cpu::isa {

using Vec = float __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));
/// Also the type of a comparison: all bits set in the lanes where it holds.
using IntVec = int32_t __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));
using UintVec = uint32_t __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));

inline constexpr int kLanes = SAMPAN_VECTOR_BYTES / sizeof(float);
#if SAMPAN_VECTOR_BYTES == 64 || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

namespace detail {

using UnalignedVec [[gnu::aligned(alignof(float))]] = float __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));
static_assert(alignof(UnalignedVec) == alignof(float));
using Lanes = std::make_integer_sequence<int, kLanes>;

template <int... kLane>
constexpr IntVec indices(std::integer_sequence<int, kLane...> /*lanes*/) {
  return IntVec{kLane...};
}

template <auto kSource, int... kLane>
SAMPAN_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, kLane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  return __builtin_shuffle(a, b, IntVec{kSource(kLane)...});
#endif
}

}  // namespace detail

/// Lane i of the result is lane kSource(i) of `a` followed by `b`.
template <auto kSource>
SAMPAN_INLINE Vec shuffle(Vec a, Vec b) {
  return detail::shuffle<kSource>(a, b, detail::Lanes{});
}

/// 0, 1, 2, ...
SAMPAN_INLINE IntVec lane_indices() { return detail::indices(detail::Lanes{}); }
SAMPAN_INLINE Vec broadcast(float x) { return x - Vec{}; }
SAMPAN_INLINE IntVec as_bits(Vec x) { return __builtin_bit_cast(IntVec, x); }
SAMPAN_INLINE Vec from_bits(IntVec x) { return __builtin_bit_cast(Vec, x); }
SAMPAN_INLINE Vec to_float(IntVec x) { return __builtin_convertvector(x, Vec); }
/// Rounds toward zero.
SAMPAN_INLINE IntVec to_int(Vec x) { return __builtin_convertvector(x, IntVec); }

SAMPAN_INLINE Vec load(const float* from) { return *reinterpret_cast<const detail::UnalignedVec*>(from); }
SAMPAN_INLINE void store(float* to, Vec x) { *reinterpret_cast<detail::UnalignedVec*>(to) = x; }

/// Reads the first `count` lanes, 0 to kLanes, and no memory past them. The other lanes are zero.
SAMPAN_INLINE Vec load_partial(const float* from, int64_t count) {
#if defined(SAMPAN_VECTOR_AVX512)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
#elif defined(SAMPAN_VECTOR_AVX2)
  return _mm256_maskload_ps(from, __builtin_bit_cast(__m256i, lane_indices() < static_cast<int32_t>(count)));
#else
  Vec x{};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) x[lane] = from[lane];
  }
  return x;
#endif
}

SAMPAN_INLINE Vec load_partial(const float* from, int64_t count, float fill) {
  return lane_indices() < static_cast<int32_t>(count) ? load_partial(from, count) : broadcast(fill);
}

/// Writes the first `count` lanes, 0 to kLanes.
SAMPAN_INLINE void store_partial(float* to, Vec x, int64_t count) {
#if defined(SAMPAN_VECTOR_AVX512)
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), x);
#elif defined(SAMPAN_VECTOR_AVX2)
  _mm256_maskstore_ps(to, __builtin_bit_cast(__m256i, lane_indices() < static_cast<int32_t>(count)), x);
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = x[lane];
  }
#endif
}

/// a * b + c, rounded once where the hardware can.
SAMPAN_INLINE Vec fma(Vec a, Vec b, Vec c) {
#if defined(SAMPAN_VECTOR_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(SAMPAN_VECTOR_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(SAMPAN_VECTOR_NEON)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

/// The quick minimum: `b` where either is NaN.
SAMPAN_INLINE Vec min(Vec a, Vec b) {
#if defined(SAMPAN_VECTOR_AVX512)
  return _mm512_maskz_min_ps(0xffff, a, b);
#elif defined(SAMPAN_VECTOR_AVX2)
  return _mm256_min_ps(a, b);
#elif defined(SAMPAN_VECTOR_SSE2)
  return _mm_min_ps(a, b);
#else
  return a < b ? a : b;
#endif
}

/// The quick maximum: `b` where either is NaN.
SAMPAN_INLINE Vec max(Vec a, Vec b) {
#if defined(SAMPAN_VECTOR_AVX512)
  return _mm512_maskz_max_ps(0xffff, a, b);
#elif defined(SAMPAN_VECTOR_AVX2)
  return _mm256_max_ps(a, b);
#elif defined(SAMPAN_VECTOR_SSE2)
  return _mm_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

SAMPAN_INLINE IntVec is_nan(Vec x) { return x != x; }  // NOLINT(misc-redundant-expression)
/// NaN where either is NaN, as in NumPy.
SAMPAN_INLINE Vec minimum(Vec a, Vec b) { return is_nan(a) ? a : min(a, b); }
SAMPAN_INLINE Vec maximum(Vec a, Vec b) { return is_nan(a) ? a : max(a, b); }
/// Keeps NaN.
SAMPAN_INLINE Vec clamp(Vec x, float low, float high) { return min(broadcast(high), max(broadcast(low), x)); }

SAMPAN_INLINE Vec abs(Vec x) { return from_bits(as_bits(x) & INT32_MAX); }
SAMPAN_INLINE Vec copysign(Vec magnitude, Vec sign) {
  return from_bits(as_bits(abs(magnitude)) | (as_bits(sign) & INT32_MIN));
}

SAMPAN_INLINE Vec sqrt(Vec x) {
#if defined(SAMPAN_VECTOR_AVX512)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(SAMPAN_VECTOR_AVX2)
  return _mm256_sqrt_ps(x);
#elif defined(SAMPAN_VECTOR_SSE2)
  return _mm_sqrt_ps(x);
#elif defined(SAMPAN_VECTOR_NEON)
  return vsqrtq_f32(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

/// Whether a comparison holds in some lane.
SAMPAN_INLINE bool any(IntVec mask) {
#if defined(SAMPAN_VECTOR_AVX2)
  return _mm256_movemask_ps(from_bits(mask)) != 0;
#else
  int32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask[lane];
  return bits != 0;
#endif
}

namespace detail {

template <int kDistance>
constexpr int partner_lane(int lane) {
  return lane ^ kDistance;
}

template <auto kCombine, int kDistance = kLanes / 2>
SAMPAN_INLINE float fold_lanes(Vec x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return fold_lanes<kCombine, kDistance / 2>(kCombine(x, isa::shuffle<partner_lane<kDistance>>(x, x)));
  }
}

SAMPAN_INLINE Vec add(Vec a, Vec b) { return a + b; }

/// Interleaves one half of each group of four lanes, which is one instruction everywhere.
template <int kHalf>
constexpr int interleaved_lane(int lane) {
  return (lane & ~3) + 2 * kHalf + (lane & 3) / 2 + (lane & 1) * kLanes;
}

template <int kBlock, int kHalf>
constexpr int exchanged_lane(int lane) {
  return (lane & ~kBlock) + kHalf * kBlock + ((lane & kBlock) != 0 ? kLanes : 0);
}

SAMPAN_INLINE void interleave_four(Vec* rows) {
  const Vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
  rows[0] = isa::shuffle<interleaved_lane<0>>(a, c);
  rows[1] = isa::shuffle<interleaved_lane<1>>(a, c);
  rows[2] = isa::shuffle<interleaved_lane<0>>(b, d);
  rows[3] = isa::shuffle<interleaved_lane<1>>(b, d);
}

template <int kBlock>
SAMPAN_INLINE void exchange_blocks(Vec* rows) {
  if constexpr (kBlock < kLanes) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) {
      if ((row & kBlock) != 0) continue;
      const Vec a = rows[row], b = rows[row + kBlock];
      rows[row] = isa::shuffle<exchanged_lane<kBlock, 0>>(a, b);
      rows[row + kBlock] = isa::shuffle<exchanged_lane<kBlock, 1>>(a, b);
    }
    exchange_blocks<kBlock * 2>(rows);
  }
}

}  // namespace detail

SAMPAN_INLINE float horizontal_sum(Vec x) { return detail::fold_lanes<detail::add>(x); }
/// NaN if any lane is.
SAMPAN_INLINE float horizontal_min(Vec x) { return detail::fold_lanes<minimum>(x); }
SAMPAN_INLINE float horizontal_max(Vec x) { return detail::fold_lanes<maximum>(x); }

/// Transposes kLanes vectors in place.
SAMPAN_INLINE void transpose(Vec* rows) {
#pragma GCC unroll 4
  for (int row = 0; row < kLanes; row += 4) {
    detail::interleave_four(rows + row);
    detail::interleave_four(rows + row);
  }
  detail::exchange_blocks<4>(rows);
}

}  // namespace sampan::cpu::isa
