#pragma once

#include "sampan/scalar.h"

namespace sampan {

// An integer that only uint64 holds, whose bits `integer()` reads as negative.
inline bool exceeds_int64(const Scalar& number) {
  return number.kind() == Scalar::Kind::kInteger && number.integer() < 0 && number.real() > 0;
}

}  // namespace sampan
