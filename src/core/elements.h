#pragma once

#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/narrow_float.h"
#include "sampan/dtype.h"

// The C++ type behind each dtype.
namespace sampan {

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;
template <class T>
inline constexpr bool kIsNarrowFloat = std::is_class_v<T> && !kIsComplex<T>;

// Calls `visit.operator()<T>()`, as in `with_element_type(dtype, [&]<class T>() {...})`.
template <class Visit>
decltype(auto) with_element_type(DType dtype, Visit&& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit.template operator()<bool>();
    case DType::kInt8: return visit.template operator()<int8_t>();
    case DType::kInt16: return visit.template operator()<int16_t>();
    case DType::kInt32: return visit.template operator()<int32_t>();
    case DType::kInt64: return visit.template operator()<int64_t>();
    case DType::kUInt8: return visit.template operator()<uint8_t>();
    case DType::kUInt16: return visit.template operator()<uint16_t>();
    case DType::kUInt32: return visit.template operator()<uint32_t>();
    case DType::kUInt64: return visit.template operator()<uint64_t>();
    case DType::kFloat8E4M3: return visit.template operator()<Float8E4M3>();
    case DType::kFloat8E5M2: return visit.template operator()<Float8E5M2>();
    case DType::kFloat16: return visit.template operator()<Float16>();
    case DType::kBFloat16: return visit.template operator()<BFloat16>();
    case DType::kFloat32: return visit.template operator()<float>();
    case DType::kFloat64: return visit.template operator()<double>();
    case DType::kComplex64: return visit.template operator()<Complex64>();
    case DType::kComplex128: return visit.template operator()<Complex128>();
  }
  // clang-format on
  __builtin_unreachable();
}

// For movement, which needs only the size of an element.
template <class Visit>
decltype(auto) with_sized_type(DType dtype, Visit&& visit) {
  // clang-format off
  switch (item_size(dtype)) {
    case 1: return visit.template operator()<uint8_t>();
    case 2: return visit.template operator()<uint16_t>();
    case 4: return visit.template operator()<uint32_t>();
    case 8: return visit.template operator()<uint64_t>();
    default: return visit.template operator()<Complex128>();
  }
  // clang-format on
}

// A cast that is defined for every value. A real number with no int64 gives the lowest one, as on x86; integers wrap.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsNarrowFloat<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From();
  } else if constexpr (kIsComplex<From>) {
    if constexpr (kIsComplex<To>) {
      return To(value);
    } else {
      return convert<To>(value.real());
    }
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsNarrowFloat<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::is_same_v<To, uint64_t> && value >= 0 && value < From(0x1p64)) return static_cast<To>(value);
    using Through = std::conditional_t<std::is_same_v<To, int32_t>, int32_t, int64_t>;
    constexpr Through kLowest = std::numeric_limits<Through>::min();
    return static_cast<To>(value >= From(kLowest) && value < -From(kLowest) ? static_cast<Through>(value) : kLowest);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace sampan
