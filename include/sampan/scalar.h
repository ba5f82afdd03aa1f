#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "sampan/dtype.h"

namespace sampan {

// One number of any kind, as an argument or a result.
class Scalar {
 public:
  enum class Kind : uint8_t { kBool, kInteger, kReal, kComplex };

  constexpr Scalar() = default;
  template <std::integral Integer>
  constexpr Scalar(Integer value)
      : kind_(std::same_as<Integer, bool> ? Kind::kBool : Kind::kInteger),
        integer_(static_cast<int64_t>(value)),
        real_(static_cast<double>(value)) {}
  template <std::floating_point Real>
  constexpr Scalar(Real value) : kind_(Kind::kReal), real_(value) {}
  static constexpr Scalar complex(double real, double imag) {
    Scalar result(real);
    result.kind_ = Kind::kComplex;
    result.imag_ = imag;
    return result;
  }

  static Scalar load(const void* element, DType dtype);
  void store(void* element, DType dtype) const;

  Kind kind() const { return kind_; }
  double real() const { return real_; }
  double imag() const { return imag_; }
  // A real number is truncated.
  int64_t integer() const;
  // bool, int64, the default dtype or its complex twin.
  DType natural_dtype() const;

  friend bool operator==(const Scalar& a, const Scalar& b) = default;

 private:
  Kind kind_ = Kind::kInteger;
  int64_t integer_ = 0;
  double real_ = 0;
  double imag_ = 0;
};

void append_text(std::string& out, const Scalar& scalar);

}  // namespace sampan
