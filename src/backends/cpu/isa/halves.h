// Conversions between float32 and the 16-bit floats.
#pragma once

#include <cstdint>

#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/isa/vector.h"
#include "core/narrow_float.h"

namespace sampan::cpu::isa {

/// Each converts kLanes numbers.
template <class To, class From>
SAMPAN_INLINE void convert_lanes(const From* __restrict from, To* __restrict to) {
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = static_cast<To>(from[lane]);
}

#if defined(SAMPAN_VECTOR_AVX512)
SAMPAN_INLINE void convert_lanes(const Float16* from, float* to) {
  store(to, _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
}
SAMPAN_INLINE void convert_lanes(const float* from, Float16* to) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_maskz_cvtps_ph(0xffff, load(from), _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(SAMPAN_VECTOR_AVX2)
SAMPAN_INLINE void convert_lanes(const Float16* from, float* to) {
  store(to, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}
SAMPAN_INLINE void convert_lanes(const float* from, Float16* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(load(from), _MM_FROUND_TO_NEAREST_INT));
}
#endif

void widen_matrix(const HalfMatrix& from, float* to);

}  // namespace sampan::cpu::isa
