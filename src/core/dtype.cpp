#include "sampan/dtype.h"

#include <algorithm>
#include <atomic>

#include "sampan/error.h"

namespace sampan {
namespace {

constexpr std::string_view kNames[kDTypeCount] = {
    "bool",          "int8",        "int16",   "int32",    "int64",   "uint8",   "uint16",    "uint32",    "uint64",
    "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

std::atomic<DType> the_default{DType::kFloat32};

}  // namespace

std::string_view name_of(DType dtype) { return kNames[static_cast<int>(dtype)]; }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) return std::nullopt;
  return static_cast<DType>(found - std::begin(kNames));
}

void append_text(std::string& out, DType dtype) { out += name_of(dtype); }

DType promote(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (low == high || low == DType::kBool) return high;
  if (high == DType::kComplex64 && low == DType::kFloat64) return DType::kComplex128;
  if (is_narrow_float(high) && is_narrow_float(low) && item_size(low) == item_size(high)) return DType::kFloat32;
  if (!is_unsigned(high) || is_unsigned(low)) return high;
  if (item_size(low) > item_size(high)) return low;
  constexpr DType kHoldsUnsigned[] = {DType::kInt16, DType::kInt32, DType::kInt64, DType::kFloat64};
  return kHoldsUnsigned[static_cast<int>(high) - static_cast<int>(DType::kUInt8)];
}

DType default_dtype() { return the_default.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  check_type(is_floating(dtype) && item_size(dtype) > 1, "set_default_dtype",
             "the dtype must be float16, bfloat16, float32 or float64, not ", dtype);
  the_default = dtype;
}

}  // namespace sampan
