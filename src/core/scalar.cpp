#include "sampan/scalar.h"

#include <cstring>

#include "core/elements.h"
#include "core/large_integer.h"
#include "sampan/error.h"

namespace sampan {

Scalar Scalar::load(const void* element, DType dtype) {
  return with_element_type(dtype, [&]<class T>() -> Scalar {
    T value;
    std::memcpy(&value, element, sizeof value);
    if constexpr (kIsComplex<T>) {
      return complex(value.real(), value.imag());
    } else if constexpr (kIsNarrowFloat<T>) {
      return static_cast<float>(value);
    } else {
      return value;
    }
  });
}

void Scalar::store(void* element, DType dtype) const {
  with_element_type(dtype, [&]<class T>() {
    const bool exact = kind_ <= Kind::kInteger && !is_inexact(dtype);
    const T value = exact ? convert<T>(integer_) : convert<T>(Complex128(real_, imag_));
    std::memcpy(element, &value, sizeof value);
  });
}

int64_t Scalar::integer() const { return kind_ <= Kind::kInteger ? integer_ : convert<int64_t>(real_); }

DType Scalar::natural_dtype() const {
  if (kind_ == Kind::kBool) return DType::kBool;
  if (kind_ == Kind::kInteger) return DType::kInt64;
  return kind_ == Kind::kReal ? default_dtype() : promote(default_dtype(), DType::kComplex64);
}

void append_text(std::string& out, const Scalar& scalar) {
  if (exceeds_int64(scalar)) {
    out += std::to_string(static_cast<uint64_t>(scalar.integer()));
    return;
  }
  if (scalar.kind() <= Scalar::Kind::kInteger) return append_text(out, scalar.integer());
  append_text(out, scalar.real());
  if (scalar.kind() == Scalar::Kind::kComplex) out += text(scalar.imag() < 0 ? "" : "+", scalar.imag(), "j");
}

}  // namespace sampan
