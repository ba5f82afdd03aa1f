#include <numbers>

#include "graph/apply.h"
#include "ops/elementwise.h"
#include "sampan/ops/special.h"

namespace sampan {
namespace {

// The rule of a holomorphic function with this derivative.
Grads times(const Backward& b, const Tensor& derivative) { return {b.grad() * conj(derivative)}; }
Grads over(const Backward& b, const Tensor& reciprocal_derivative) { return {b.grad() / conj(reciprocal_derivative)}; }

Tensor cosine_of_arc(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

}  // namespace

const Op kSqrt{
    .name = "sqrt", .traits = kElementwise, .vjp = [](const Backward& b) { return over(b, 2 * b.output()); }};
Tensor sqrt(const Tensor& x) { return apply(kSqrt, {to_inexact(x)}); }

const Op kRsqrt{
    .name = "rsqrt",
    .traits = kElementwise,
    .vjp = [](const Backward& b) { return times(b, -0.5 * b.output() * square(b.output())); },
};
Tensor rsqrt(const Tensor& x) { return apply(kRsqrt, {to_inexact(x)}); }

const Op kExp{.name = "exp", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, b.output()); }};
Tensor exp(const Tensor& x) { return apply(kExp, {to_inexact(x)}); }

const Op kExpm1{
    .name = "expm1", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, exp(b.input())); }};
Tensor expm1(const Tensor& x) { return apply(kExpm1, {to_inexact(x)}); }

const Op kLog{.name = "log", .traits = kElementwise, .vjp = [](const Backward& b) { return over(b, b.input()); }};
Tensor log(const Tensor& x) { return apply(kLog, {to_inexact(x)}); }

const Op kLog1p{
    .name = "log1p", .traits = kElementwise, .vjp = [](const Backward& b) { return over(b, 1 + b.input()); }};
Tensor log1p(const Tensor& x) { return apply(kLog1p, {to_inexact(x)}); }

const Op kSin{.name = "sin", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, cos(b.input())); }};
Tensor sin(const Tensor& x) { return apply(kSin, {to_inexact(x)}); }

const Op kCos{
    .name = "cos", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, -sin(b.input())); }};
Tensor cos(const Tensor& x) { return apply(kCos, {to_inexact(x)}); }

const Op kTan{
    .name = "tan", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, 1 + square(b.output())); }};
Tensor tan(const Tensor& x) { return apply(kTan, {to_inexact(x)}); }

const Op kAsin{
    .name = "asin", .traits = kElementwise, .vjp = [](const Backward& b) { return over(b, cosine_of_arc(b.input())); }};
Tensor asin(const Tensor& x) { return apply(kAsin, {to_inexact(x)}); }

const Op kAcos{.name = "acos", .traits = kElementwise, .vjp = [](const Backward& b) {
                 return over(b, -cosine_of_arc(b.input()));
               }};
Tensor acos(const Tensor& x) { return apply(kAcos, {to_inexact(x)}); }

const Op kAtan{
    .name = "atan", .traits = kElementwise, .vjp = [](const Backward& b) { return over(b, 1 + square(b.input())); }};
Tensor atan(const Tensor& x) { return apply(kAtan, {to_inexact(x)}); }

const Op kAtan2{
    .name = "atan2",
    .traits = kElementwise,
    .vjp = [](const Backward& b) -> Grads {
      // The squared length may be out of range. At the origin, and infinitely far from it, the gradient is 0.
      const Tensor length = hypot(b.input(0), b.input(1));
      const Tensor is_flat = equal(length, 0) | isinf(length);
      const Tensor unit = where(is_flat, 1, length);
      const auto share = [&](const Tensor& side) { return b.grad() * (where(is_flat, 0, side) / unit) / unit; };
      return {share(b.input(1)), -share(b.input(0))};
    },
};
Tensor atan2(const Operand& y, const Operand& x) { return apply(kAtan2, promoted_to_inexact("atan2", {y, x})); }

const Op kSinh{
    .name = "sinh", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, cosh(b.input())); }};
Tensor sinh(const Tensor& x) { return apply(kSinh, {to_inexact(x)}); }

const Op kCosh{
    .name = "cosh", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, sinh(b.input())); }};
Tensor cosh(const Tensor& x) { return apply(kCosh, {to_inexact(x)}); }

const Op kTanh{
    .name = "tanh", .traits = kElementwise, .vjp = [](const Backward& b) { return times(b, 1 - square(b.output())); }};
Tensor tanh(const Tensor& x) { return apply(kTanh, {to_inexact(x)}); }

const Op kSigmoid{
    .name = "sigmoid",
    .traits = kElementwise,
    .vjp = [](const Backward& b) { return times(b, b.output() * (1 - b.output())); },
};
Tensor sigmoid(const Tensor& x) { return apply(kSigmoid, {to_inexact(x)}); }

const Op kErf{
    .name = "erf",
    .traits = kElementwise,
    .vjp = [](const Backward& b) { return times(b, 2 * std::numbers::inv_sqrtpi * exp(-square(b.input()))); },
};
Tensor erf(const Tensor& x) { return apply(kErf, {to_inexact(x)}); }

}  // namespace sampan
