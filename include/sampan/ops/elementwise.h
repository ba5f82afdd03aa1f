#pragma once

#include <initializer_list>

#include "sampan/tensor.h"

// These broadcast and promote their operands. Those defined on real numbers alone turn integers into floats.
namespace sampan {

// The operands as tensors of one dtype, by Paddle's rules. A number beside a narrow float stays in float32.
Tensors promoted(std::string_view op, std::initializer_list<Operand> operands);
// The same, but integers and booleans become the default dtype.
Tensors promoted_to_inexact(std::string_view op, std::initializer_list<Operand> operands);
Tensor to_inexact(const Tensor& x);

// x itself if it has that dtype.
Tensor cast(const Tensor& x, DType dtype);
Tensor clone(const Tensor& x);
// x's values with no gradient, in a way that capture records too.
Tensor stop_gradient(const Tensor& x);

Tensor add(const Operand& x, const Operand& y);
Tensor subtract(const Operand& x, const Operand& y);
Tensor multiply(const Operand& x, const Operand& y);
Tensor divide(const Operand& x, const Operand& y);
Tensor floor_divide(const Operand& x, const Operand& y);
// Has the sign of y.
Tensor remainder(const Operand& x, const Operand& y);
Tensor pow(const Operand& x, const Operand& y);
Tensor maximum(const Operand& x, const Operand& y);
Tensor minimum(const Operand& x, const Operand& y);
Tensor atan2(const Operand& y, const Operand& x);
Tensor where(const Tensor& condition, const Operand& x, const Operand& y);
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);
// x * factor + bias, in x's dtype.
Tensor scale(const Tensor& x, const Operand& factor, const Operand& bias);

Tensor negative(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);

Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor erf(const Tensor& x);

// On real tensors `conj` and `real` give x itself.
Tensor conj(const Tensor& x);
Tensor real(const Tensor& x);
Tensor imag(const Tensor& x);
Tensor complex(const Operand& real, const Operand& imag);

Tensor equal(const Operand& x, const Operand& y);
Tensor not_equal(const Operand& x, const Operand& y);
Tensor less_than(const Operand& x, const Operand& y);
Tensor less_equal(const Operand& x, const Operand& y);
Tensor greater_than(const Operand& x, const Operand& y);
Tensor greater_equal(const Operand& x, const Operand& y);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

Tensor logical_and(const Tensor& x, const Tensor& y);
Tensor logical_or(const Tensor& x, const Tensor& y);
Tensor logical_xor(const Tensor& x, const Tensor& y);
Tensor logical_not(const Tensor& x);
Tensor bitwise_and(const Operand& x, const Operand& y);
Tensor bitwise_or(const Operand& x, const Operand& y);
Tensor bitwise_xor(const Operand& x, const Operand& y);
Tensor bitwise_not(const Tensor& x);

inline Tensor operator+(const Operand& x, const Operand& y) { return add(x, y); }
inline Tensor operator-(const Operand& x, const Operand& y) { return subtract(x, y); }
inline Tensor operator*(const Operand& x, const Operand& y) { return multiply(x, y); }
inline Tensor operator/(const Operand& x, const Operand& y) { return divide(x, y); }
inline Tensor operator-(const Tensor& x) { return negative(x); }
inline Tensor operator<(const Operand& x, const Operand& y) { return less_than(x, y); }
inline Tensor operator<=(const Operand& x, const Operand& y) { return less_equal(x, y); }
inline Tensor operator>(const Operand& x, const Operand& y) { return greater_than(x, y); }
inline Tensor operator>=(const Operand& x, const Operand& y) { return greater_equal(x, y); }
inline Tensor operator&(const Tensor& x, const Tensor& y) { return bitwise_and(x, y); }
inline Tensor operator|(const Tensor& x, const Tensor& y) { return bitwise_or(x, y); }
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }

}  // namespace sampan
