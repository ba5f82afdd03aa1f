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
    for (int64_t first = 0; first < count; first += kBlock) {
      Out results[kBlock];
#pragma GCC unroll 1
      for (int i = 0; i < kBlock; ++i) {
        results[i] = Function()(static_cast<const In*>(inputs[kIndex].data)[(first & inputs[kIndex].mask) + i]...);
      }
      std::memcpy(static_cast<Out*>(out) + first, results, sizeof results);
    }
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
