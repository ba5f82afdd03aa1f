#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sampan::cpu {

// Calls `visit(copy)`, where `copy(to, from)` copies that many bytes. A short run takes two moves that may overlap,
// which cost less than a call of memcpy.
template <class Visit>
void with_run_copier(int64_t bytes, Visit visit) {
  const auto in_two = [&]<int64_t kHalf>() {
    visit([bytes](std::byte* to, const std::byte* from) {
      std::memcpy(to, from, kHalf);
      std::memcpy(to + bytes - kHalf, from + bytes - kHalf, kHalf);
    });
  };
  if (bytes > 64 || bytes < 4) {
    visit([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, static_cast<size_t>(bytes)); });
  } else if (bytes > 32) {
    in_two.template operator()<32>();
  } else if (bytes > 16) {
    in_two.template operator()<16>();
  } else if (bytes > 8) {
    in_two.template operator()<8>();
  } else {
    in_two.template operator()<4>();
  }
}

// Strides count bytes.
void copy_rows(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t bytes);

}  // namespace sampan::cpu
