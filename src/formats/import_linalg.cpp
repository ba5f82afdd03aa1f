// Linear systems and decompositions.
#include "formats/import_rule.h"
#include "ops/linalg.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/view.h"

namespace sampan::formats {
namespace {

Tensor import_solve(const Use& op) {
  const Tensor &x = op.input(0), &y = op.input(1);
  const Shape columns = matrices::extended(matrices::batch_of("solve", x), {x.size(-1)});
  if (y.rank() != 1 && !may_equal(y.shape(), columns)) return solve(x, y, Singular::kAllow);
  return squeeze(solve(x, unsqueeze(y, {-1}), Singular::kAllow), {-1});
}

Tensor import_triangular_solve(const Use& op) {
  return triangular_solve(op.input(0), op.input(1), {op.flag("upper"), op.flag("transpose"), op.flag("unitriangular")});
}

Tensor matrix_power(const Use& op) {
  const Size order = matrices::order_of("matrix_power", op.input());
  Tensor result = broadcast_to(eye(order, order, op.input().dtype()), op.input().shape());
  Tensor power = op.integer("n") < 0 ? inverse(op.input(), Singular::kAllow) : op.input();
  for (int64_t n = op.integer("n"); n != 0; n /= 2, power = matmul(power, power)) {
    if (n % 2 != 0) result = matmul(result, power);
  }
  return result;
}

Tensors import_qr(const Use& op) {
  const int mode = op.choice("mode", {"r", "reduced", "complete"});
  Tensors factors = qr(op.input(), static_cast<Vectors>(mode));
  if (factors.size() == 1) return {reshape(slice(factors[0], -1, 0, 0), {0}), factors[0]};
  return factors;
}

constexpr ImportRule kRules[] = {
    {"inverse", [](const Use& op) { return inverse(op.input(), Singular::kAllow); }},
    {"det", det},
    {"slogdet", slogdet},
    {"solve", import_solve},
    {"triangular_solve", import_triangular_solve},
    {"cholesky_solve", [](const Use& op) { return cholesky_solve(op.input(1), op.input(0), op.flag("upper")); }},
    {"matrix_power", matrix_power},

    {"cholesky", [](const Use& op) { return cholesky(op.input(), op.flag("upper")); }},
    {"lu", [](const Use& op) { return lu(op.input(), op.flag("pivot")); }},
    {"lu_unpack", [](const Use& op) { return lu_unpack(op.input(0), op.input(1)); }},
    {"qr", import_qr},
    {"svd", [](const Use& op) { return svd(op.input(), op.flag("full_matrices") ? Vectors::kFull : Vectors::kThin); }},
    {"svdvals", [](const Use& op) { return svd(op.input(), Vectors::kNone); }},
    {"eigh",
     [](const Use& op) {
       return eigh(op.input(), op.choice("UPLO", {"L", "U"}) == 1, true);
     }},
    {"eigvalsh",
     [](const Use& op) {
       return eigh(op.input(), op.choice("uplo", {"L", "U"}) == 1, false);
     }},
    {"eig", [](const Use& op) { return eig(op.input(), true); }},
    {"eigvals", [](const Use& op) { return eig(op.input(), false); }},
};

}  // namespace

std::span<const ImportRule> linalg_imports() { return kRules; }

}  // namespace sampan::formats
