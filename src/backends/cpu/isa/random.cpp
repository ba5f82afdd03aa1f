#include "backends/cpu/isa/random_table.h"
#include "backends/cpu/isa/vector_math.h"

namespace sampan::cpu::isa {
namespace {

// One word of a block in the low half of each lane. The high halves hold leftovers.
using WordVec = uint64_t __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));

constexpr int64_t kGroup = PhiloxStream::kGroup;
constexpr int kGroupVectors = kGroup / kLanes;
constexpr int kHalf = kGroupVectors / 2;
constexpr int kBlocksPerVector = kLanes / 2;
constexpr uint64_t kLowHalf = 0xffffffff;

SAMPAN_INLINE WordVec multiply_low_halves(WordVec a, uint64_t factor) {
  const WordVec b = WordVec{} + factor;
#if defined(SAMPAN_VECTOR_AVX512)
  return WordVec(_mm512_maskz_mul_epu32(0xff, __m512i(a), __m512i(b)));
#elif defined(SAMPAN_VECTOR_AVX2)
  return WordVec(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#elif defined(SAMPAN_VECTOR_SSE2)
  return WordVec(_mm_mul_epu32(__m128i(a), __m128i(b)));
#else
  return (a & kLowHalf) * b;
#endif
}

class Philox {
 public:
  explicit Philox(PhiloxStream stream) : draw_(stream.draw) {
    for (uint64_t round = 0; round < kRounds; ++round) {
      keys_[round][0] = WordVec{} + (stream.seed + round * 0x9e3779b9);
      keys_[round][1] = WordVec{} + ((stream.seed >> 32) + round * 0xbb67ae85);
    }
    for (int lane = 0; lane < kBlocksPerVector; ++lane) lanes_[lane] = static_cast<uint64_t>(lane);
  }

  // The group that starts at element `first`.
  SAMPAN_INLINE void make_group(int64_t first, UintVec* words) const {
#pragma GCC unroll 4
    for (int part = 0; part < kHalf; ++part) {
      WordVec a = lanes_ + static_cast<uint64_t>(first / 4 + int64_t{part} * kBlocksPerVector);
      WordVec b = a >> 32;
      WordVec c = WordVec{} + draw_;
      WordVec d = c >> 32;
#pragma GCC unroll 10
      for (const auto& key : keys_) {
        const WordVec left = multiply_low_halves(a, 0xd2511f53);
        const WordVec right = multiply_low_halves(c, 0xcd9e8d57);
        a = (right >> 32) ^ (b ^ key[0]);
        c = (left >> 32) ^ (d ^ key[1]);
        b = right;
        d = left;
      }
      words[part] = UintVec((a & kLowHalf) | b << 32);
      words[kHalf + part] = UintVec((c & kLowHalf) | d << 32);
    }
  }

 private:
  static constexpr uint64_t kRounds = 10;
  WordVec keys_[kRounds][2];
  WordVec lanes_{};
  uint64_t draw_;
};

// In [0, 1).
SAMPAN_INLINE Vec fraction(UintVec words) { return to_float(IntVec(words >> 8)) * 0x1p-24f; }

void make_words(PhiloxStream stream, int64_t first, int64_t count, uint32_t* out) {
  const Philox philox(stream);
  for (int64_t done = 0; done < count; done += kGroup) {
    UintVec words[kGroupVectors];
    philox.make_group(first + done, words);
    std::memcpy(out + done, words, sizeof(words));
  }
}

void make_uniform(PhiloxStream stream, int64_t first, int64_t count, float low, float half_width, float top,
                  float* out) {
  const Philox philox(stream);
  for (int64_t done = 0; done < count; done += kGroup) {
    UintVec words[kGroupVectors];
    philox.make_group(first + done, words);
    for (int64_t i = 0; i < kGroupVectors; ++i) {
      const Vec half = fraction(words[i]) * half_width;
      store(out + done + i * kLanes, min(low + half + half, broadcast(top)));
    }
  }
}

// Box and Muller's transform. The first half of a group gives the radii, and the second the angles.
void make_normal(PhiloxStream stream, int64_t first, int64_t count, float mean, float deviation, float* out) {
  const Philox philox(stream);
  for (int64_t done = 0; done < count; done += kGroup) {
    UintVec words[kGroupVectors];
    philox.make_group(first + done, words);
    for (int64_t i = 0; i < kHalf; ++i) {
      const Vec tail = (to_float(IntVec(words[i] >> 1)) + 0.5f) * 0x1p-31f;
      const Vec radius = sqrt(abs(-2.0f * detail::log_of_normal(tail, Vec{}, Vec{}))) * deviation;
      // An angle within an eighth of a turn of zero needs no reduction. Spare bits choose its quadrant.
      const UintVec bits = words[kHalf + i];
      const Vec angle = (fraction(bits) - 0.5f) * 0x1.921fb6p0f;
      const Vec square = angle * angle;
      const Vec sine = angle * polynomial(square, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
      const Vec cosine = polynomial(square, 1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320);
      const Vec signed_cosine = from_bits(as_bits(cosine) ^ IntVec(bits << 31));
      const IntVec swaps = IntVec(bits & 2) != 0;
      store(out + done + i * kLanes, fma(radius, swaps ? sine : signed_cosine, broadcast(mean)));
      store(out + done + (kHalf + i) * kLanes, fma(radius, swaps ? signed_cosine : sine, broadcast(mean)));
    }
  }
}

void apply_dropout(PhiloxStream stream, int64_t first, int64_t count, float probability, float scale, const float* x,
                   float* y) {
  const Philox philox(stream);
  for (int64_t done = 0; done < count; done += kGroup) {
    UintVec words[kGroupVectors];
    philox.make_group(first + done, words);
    for (int64_t i = 0, at = done; i < kGroupVectors && at < count; ++i, at += kLanes) {
      const IntVec kept = fraction(words[i]) >= probability;
      if (at + kLanes <= count) {
        store(y + at, from_bits(as_bits(load(x + at) * scale) & kept));
      } else {
        store_partial(y + at, from_bits(as_bits(load_partial(x + at, count - at) * scale) & kept), count - at);
      }
    }
  }
}

}  // namespace

const RandomKernels kRandomKernels{
    .words = make_words,
    .uniform = make_uniform,
    .normal = make_normal,
    .dropout = apply_dropout,
};

}  // namespace sampan::cpu::isa
