#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/isa/loop_table.h"
#include "core/elements.h"

namespace sampan::cpu {

// The loop that applies a captureless function to elements of the types In.
template <class Function, class Out, class... In>
void map_blocks(void* out, const LoopInput* in, int64_t count, Lookahead /*ahead*/) {
  const auto run = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    const LoopInput inputs[] = {in[kIndex]...};
    const auto map = [&](int64_t first, int64_t size) {
    // An output that is also an input is so element for element.
#ifndef __clang__
#pragma GCC ivdep
#endif
#pragma GCC unroll 1
      for (int64_t i = 0; i < size; ++i) {
        static_cast<Out*>(out)[first + i] =
            Function()(static_cast<const In*>(inputs[kIndex].data)[(first & inputs[kIndex].mask) + i]...);
      }
    };
    int64_t first = 0;
    // Only several blocks of bytes fill a wide vector.
    if constexpr (sizeof...(In) == 1 && (sizeof(Out) == 1 || ((sizeof(In) == 1) && ...))) {
      for (; inputs[0].mask != 0 && first + 4 * kBlock <= count; first += 4 * kBlock) map(first, 4 * kBlock);
    }
    for (; first < count; first += kBlock) map(first, kBlock);
  };
  run(std::index_sequence_for<In...>());
}

template <class T, class Out = T, class Function>
Loop unary(Function /*function*/) {
  return map_blocks<Function, Out, T>;
}

template <class T, class Out = T, class Function>
Loop binary(Function /*function*/) {
  return map_blocks<Function, Out, T, T>;
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From value) const {
    return convert<To>(value);
  }
};

template <class Visit>
auto with_lane_type(DType lane, Visit visit) {
  // clang-format off
  switch (lane) {
    case DType::kInt32: return visit.template operator()<int32_t>();
    case DType::kInt64: return visit.template operator()<int64_t>();
    case DType::kUInt64: return visit.template operator()<uint64_t>();
    case DType::kFloat32: return visit.template operator()<float>();
    case DType::kFloat64: return visit.template operator()<double>();
    case DType::kComplex64: return visit.template operator()<Complex64>();
    default: return visit.template operator()<Complex128>();
  }
  // clang-format on
}

// Integer arithmetic wraps, so it is done unsigned.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}

template <class T>
T larger(T a, T b) {
  return a >= b || a != a ? a : b;  // NOLINT(misc-redundant-expression): true of NaN
}

template <class T>
T smaller(T a, T b) {
  return a <= b || a != a ? a : b;  // NOLINT(misc-redundant-expression): true of NaN
}

}  // namespace sampan::cpu
