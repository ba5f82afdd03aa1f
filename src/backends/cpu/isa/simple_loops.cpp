// Scalar code for the compiler to vectorise. The build lets it assume that no floating-point exception traps.
#include <cmath>

#include "backends/cpu/isa/loop_table.h"
#include "backends/cpu/tile/map_blocks.h"

namespace sampan::cpu::isa {
namespace {

template <class T>
Loop integer_loop(SimpleOp op) {
  using enum SimpleOp;
  if (op == kAbs) return unary<T>([](T a) { return a < T() ? static_cast<T>(0 - wrapping(a)) : a; });
  if (op == kAnd) return binary<T>([](T a, T b) { return a & b; });
  if (op == kOr) return binary<T>([](T a, T b) { return a | b; });
  if (op == kXor) return binary<T>([](T a, T b) { return a ^ b; });
  if (op == kInvert) return unary<T>([](T a) { return ~a; });
  return op == kNot ? unary<T>([](T a) { return a ^ 1; }) : nullptr;
}

template <class T>
Loop real_loop(SimpleOp op) {
  using enum SimpleOp;
  if (op == kAbs) return unary<T>([](T a) { return std::abs(a); });
  if (op == kDivide) return binary<T>([](T a, T b) { return a / b; });
  if (op == kSqrt) return unary<T>([](T a) { return std::sqrt(a); });
  if (op == kFloor) return unary<T>([](T a) { return std::floor(a); });
  if (op == kCeil) return unary<T>([](T a) { return std::ceil(a); });
  if (op == kRound) return unary<T>([](T a) { return std::rint(a); });
  return op == kTrunc ? unary<T>([](T a) { return std::trunc(a); }) : nullptr;
}

template <class T>
Loop loop_of(SimpleOp op) {
  using enum SimpleOp;
  if (op == kAdd) return binary<T>([](T a, T b) { return T(wrapping(a) + wrapping(b)); });
  if (op == kSubtract) return binary<T>([](T a, T b) { return T(wrapping(a) - wrapping(b)); });
  if (op == kMultiply) return binary<T>([](T a, T b) { return T(wrapping(a) * wrapping(b)); });
  if (op == kNegative) return unary<T>([](T a) { return T(-wrapping(a)); });
  if (op == kEqual) return binary<T, int32_t>([](T a, T b) { return a == b; });
  if (op == kNotEqual) return binary<T, int32_t>([](T a, T b) { return a != b; });
  if (op == kWhere) return map_blocks<decltype([](int32_t c, T a, T b) { return c != 0 ? a : b; }), T, int32_t, T, T>;
  if (op == kMaximum) return binary<T>([](T a, T b) { return larger(a, b); });
  if (op == kMinimum) return binary<T>([](T a, T b) { return smaller(a, b); });
  if (op == kLess) return binary<T, int32_t>([](T a, T b) { return a < b; });
  if (op == kLessEqual) return binary<T, int32_t>([](T a, T b) { return a <= b; });
  if (op == kSign) return unary<T>([](T a) { return a > T() ? T(1) : a < T() ? T(-1) : a == T() ? T() : a; });
  if constexpr (std::is_integral_v<T>) {
    return integer_loop<T>(op);
  } else {
    return real_loop<T>(op);
  }
}

template <class From>
Loop conversion_from(DType to) {
  if (to == DType::kBool) return unary<From, uint8_t>([](From a) { return a != From(); });
  if (to == DType::kInt32) return map_blocks<Convert<int32_t>, int32_t, From>;
  if (to == DType::kInt64) return map_blocks<Convert<int64_t>, int64_t, From>;
  if (to == DType::kFloat32) return map_blocks<Convert<float>, float, From>;
  return to == DType::kFloat64 ? map_blocks<Convert<double>, double, From> : nullptr;
}

}  // namespace

Loop simple_loop(SimpleOp op, DType lane) {
  return with_lane_type(lane, [op]<class T>() -> Loop {
    if constexpr (kIsComplex<T>) {
      return nullptr;
    } else {
      return loop_of<T>(op);
    }
  });
}

Loop common_conversion(DType from, DType to) {
  using enum DType;
  // Any byte but 0 is true, whoever wrote it.
  if (from == kBool) return unary<uint8_t, int32_t>([](uint8_t a) { return a != 0; });
  if (from == kUInt8) return map_blocks<Convert<int32_t>, int32_t, uint8_t>;
  if (to == kUInt8) return map_blocks<Convert<uint8_t>, uint8_t, int32_t>;
  if (from == kInt32) return conversion_from<int32_t>(to);
  if (from == kInt64) return conversion_from<int64_t>(to);
  if (from == kFloat32) return conversion_from<float>(to);
  return from == kFloat64 ? conversion_from<double>(to) : nullptr;
}

}  // namespace sampan::cpu::isa
