#include "sampan/ops/linalg.h"

#include "bindings/linalg.h"
#include "sampan/ops/einsum.h"
#include "sampan/ops/signal.h"

namespace sampan::python {
namespace {

Vectors vectors_of(bool wanted, bool full) {
  return wanted ? (full ? Vectors::kFull : Vectors::kThin) : Vectors::kNone;
}
Singular singular_of(bool refuses) { return refuses ? Singular::kRefuse : Singular::kAllow; }

// The number counts the square roots of the length that divide the result.
FftScale scale_of(int64_t roots) {
  return roots == 0 ? FftScale::kNone : (roots == 1 ? FftScale::kRoot : FftScale::kLength);
}

}  // namespace

void bind_linalg(nb::module_& module) {
  bind(module, "einsum",
       [](const std::string& equation, const Tensors& operands) { return einsum(equation, operands); });

  bind(module, "solve",
       [](const Tensor& a, const Tensor& b, bool refuses) { return solve(a, b, singular_of(refuses)); });
  bind(module, "inv", [](const Tensor& a, bool refuses) { return inverse(a, singular_of(refuses)); });
  bind(module, "triangular_solve", [](const Tensor& a, const Tensor& b, bool upper, bool transpose, bool unit) {
    return triangular_solve(a, b, {upper, transpose, unit});
  });
  bind(module, "cholesky_solve", cholesky_solve);
  bind(module, "det", det);
  bind(module, "slogdet", slogdet);
  bind(module, "pinv", pinv);
  bind(module, "cholesky", cholesky);
  bind(module, "lu", lu);
  bind(module, "pivot_order", pivot_order);
  bind(module, "lu_unpack", lu_unpack);
  bind(module, "qr", [](const Tensor& a, bool vectors, bool full) { return qr(a, vectors_of(vectors, full)); });
  bind(module, "svd", [](const Tensor& a, bool vectors, bool full) { return svd(a, vectors_of(vectors, full)); });
  bind(module, "eigh", eigh);
  bind(module, "eig", eig);

  bind(module, "fft", [](const Tensor& x, int64_t axis, bool inverse, int64_t roots) {
    return fft(x, axis, inverse, scale_of(roots));
  });
  bind(module, "rfft", [](const Tensor& x, int64_t axis, int64_t roots) { return rfft(x, axis, scale_of(roots)); });
  bind(module, "irfft", [](const Tensor& x, Size length, int64_t axis, int64_t roots) {
    return irfft(x, length, axis, scale_of(roots));
  });
  bind(module, "frame", frame);
  bind(module, "overlap_add", overlap_add);
}

}  // namespace sampan::python
