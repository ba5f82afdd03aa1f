#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace sampan {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};
inline constexpr int kDTypeCount = 17;

constexpr bool is_integer(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }
constexpr bool is_floating(DType dtype) { return dtype >= DType::kFloat8E4M3 && dtype <= DType::kFloat64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }
// Floating or complex: the dtypes that can have gradients.
constexpr bool is_inexact(DType dtype) { return dtype >= DType::kFloat8E4M3; }
// The 8- and 16-bit floats, which are stored narrow and computed in float32.
constexpr bool is_narrow_float(DType dtype) { return is_floating(dtype) && dtype < DType::kFloat32; }
constexpr DType widened(DType dtype) { return is_narrow_float(dtype) ? DType::kFloat32 : dtype; }

constexpr DType real_part_of(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

constexpr int item_size(DType dtype) {
  constexpr int kSizes[kDTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<int>(dtype)];
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  } else if constexpr (std::is_integral_v<T>) {
    const DType first = std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8;
    return static_cast<DType>(static_cast<int>(first) + __builtin_ctz(sizeof(T)));
  } else {
    return std::is_same_v<typename T::value_type, float> ? DType::kComplex64 : DType::kComplex128;
  }
}

// Paddle's names: "float32", "bfloat16", "float8_e4m3fn".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
void append_text(std::string& out, DType dtype);

DType promote(DType a, DType b);

// What real numbers become when no dtype is given.
DType default_dtype();
void set_default_dtype(DType dtype);

}  // namespace sampan
