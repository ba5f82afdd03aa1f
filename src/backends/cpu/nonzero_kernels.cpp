#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"
#include "ops/indexing.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kWord = 64;
constexpr int64_t kWordsPerChunk = 1024;

// A bit for each of 64 bytes, set where the byte is not 0.
uint64_t bits_of(const uint8_t* flags) {
  constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f, kGather = 0x0002040810204081;
  uint64_t bits = 0;
#pragma GCC unroll 8
  for (int64_t at = 0; at < kWord; at += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, flags + at, 8);
    bits |= ((((bytes & kLow) + kLow) | bytes) & ~kLow) * kGather >> 56 << at;
  }
  return bits;
}

// Replaces the flat positions in the last column with coordinates. They ascend, so few need a division.
void unravel(const Ints& dims, int64_t* found, const int64_t* end) {
  const int last = dims.size() - 1;
  const int64_t width = dims.back();
  for (int64_t row_start = -width; found != end; found += last + 1) {
    if (found[last] - row_start < width) {
      for (int axis = 0; axis < last; ++axis) found[axis] = found[axis - last - 1];
    } else {
      int64_t rest = found[last] / width;
      row_start = rest * width;
      for (int axis = last - 1; axis > 0; rest /= dims[axis--]) found[axis] = rest % dims[axis];
      found[0] = rest;
    }
    found[last] -= row_start;
  }
}

void find_nonzero(const Call& call, Outputs outputs) {
  const Tensor mask = row_major(call.input());
  const int64_t rank = mask.rank(), size = mask.numel();
  std::vector<uint64_t> words((size + kWord - 1) / kWord);
  const int64_t chunks = (std::ssize(words) + kWordsPerChunk - 1) / kWordsPerChunk;
  const auto chunk_end = [&](int64_t chunk) { return std::min((chunk + 1) * kWordsPerChunk, std::ssize(words)); };
  std::vector<int64_t> found_before(chunks + 1);
  parallel_tasks(chunks, [&](int64_t chunk) {
    int64_t count = 0;
    for (int64_t word = chunk * kWordsPerChunk, end = chunk_end(chunk); word < end; ++word) {
      const uint8_t* flags = data_of<uint8_t>(mask) + word * kWord;
      if ((word + 1) * kWord <= size) {
        words[word] = bits_of(flags);
      } else {
        uint8_t padded[kWord] = {};
        std::copy_n(flags, size % kWord, padded);
        words[word] = bits_of(padded);
      }
      count += std::popcount(words[word]);
    }
    found_before[chunk + 1] = count;
  });
  std::partial_sum(found_before.begin(), found_before.end(), found_before.begin());
  auto* coordinates = allocate<int64_t>(outputs[0], {found_before.back(), rank});
  if (rank == 0) return;
  const Ints dims = mask.dims();
  parallel_tasks(chunks, [&, rank](int64_t chunk) {
    int64_t* const first = coordinates + found_before[chunk] * rank;
    int64_t* next = first;
    for (int64_t word = chunk * kWordsPerChunk, end = chunk_end(chunk); word < end; ++word) {
      for (uint64_t bits = words[word]; bits != 0; bits &= bits - 1, next += rank) {
        next[rank - 1] = word * kWord + std::countr_zero(bits);
      }
    }
    if (rank > 1) unravel(dims, first, next);
  });
}

constexpr Kernel kKernels[] = {{&kNonzero, find_nonzero}};

}  // namespace

Kernels nonzero_kernels() { return kKernels; }

}  // namespace sampan::cpu
