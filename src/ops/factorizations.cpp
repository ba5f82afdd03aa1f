#include "graph/apply.h"
#include "ops/linalg.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"

namespace sampan {

using matrices::adjoint, matrices::apply_widened, matrices::batch_of, matrices::epsilon_of, matrices::extended,
    matrices::order_of;

namespace {

Tensor grad_or_zeros(const Backward& b, int output) {
  return b.grad(output).defined() ? b.grad(output) : zeros_like(b.output(output));
}

Tensor as_row(const Tensor& values) { return unsqueeze(values, {-2}); }
Tensor as_column(const Tensor& values) { return unsqueeze(values, {-1}); }
Tensor diagonal_of(const Tensor& a) { return diagonal(a, 0, -2, -1); }
Tensor adjoint_times(const Tensor& a, const Tensor& b) { return matmul(conj(a), b, true, false); }
Tensor times_adjoint(const Tensor& a, const Tensor& b) { return matmul(a, conj(b), false, true); }
Tensor skew(const Tensor& a) { return a - adjoint(a); }

// The Hermitian matrix with a's lower triangle.
Tensor mirrored(const Tensor& a) {
  const Tensor below = tril(a, -1);
  return below + adjoint(below) + diag_embed(real(diagonal_of(a)));
}

// b times the inverse of an upper triangle's adjoint.
Tensor over_adjoint(const Tensor& b, const Tensor& upper) {
  return adjoint(triangular_solve(upper, adjoint(b), {.upper = true}));
}

// One over `gaps`, but zero where they are within the rounding error of `values`. Vectors of tied values are arbitrary,
// so a function that has a derivative there does not change as they turn among themselves.
Tensor reciprocal_of_gaps(const Tensor& gaps, const Tensor& values) {
  const Tensor largest = as_column(max(abs(stop_gradient(values)), {-1}, true));
  const Tensor tied = abs(stop_gradient(gaps)) <= largest * (8 * epsilon_of(values.dtype()));
  return where(tied, 0, 1 / where(tied, 1, gaps));
}

// The gradient of a unitary matrix's first columns, which the others follow to stay orthogonal.
Tensor thin_grad(const Tensor& unitary, const Tensor& grad, Size count) {
  if (unitary.size(-1) == count) return grad;
  const Tensor turn = adjoint_times(slice(grad, -1, count, Range::kEnd), slice(unitary, -1, 0, count));
  return slice(grad, -1, 0, count) - matmul(slice(unitary, -1, count, Range::kEnd), turn);
}

bool is_empty(const Backward& b) { return element_count(b.input_spec().shape) == 0; }
Grads no_slope(const Backward& b) { return {zeros(b.input_spec().shape, b.input_spec().dtype)}; }

Grads cholesky_vjp(const Backward& b) {
  const bool upper = b.attrs<Factoring>().upper;
  const Tensor factor = upper ? b.output() : adjoint(b.output());
  const Tensor middle = mirrored(matmul(factor, upper ? adjoint(b.grad()) : b.grad())) * 0.5;
  return {over_adjoint(triangular_solve(factor, middle, {.upper = true}), factor)};
}

Specs infer_lu(const Call& call) {
  const Tensor& a = call.input();
  const Shape batch = batch_of("lu", a);
  return {a.spec(), Spec{extended(batch, {min(a.size(-2), a.size(-1))}), DType::kInt32}, Spec{batch, DType::kInt32}};
}

Grads lu_vjp(const Backward& b) {
  const Tensor packed = b.output(), grad = b.grad();
  const Size rows = packed.size(-2), columns = packed.size(-1), count = min(rows, columns);
  const Ranges corner{{-2, 0, count}, {-1, 0, count}}, beside{{-2, 0, count}, {-1, count}},
      below{{-2, count}, {-1, 0, count}};
  const Tensor square = slice(packed, corner);
  const auto under_lower = [&](const Tensor& x) { return triangular_solve(conj(square), x, {false, true, true}); };
  const Tensor beside_grad = under_lower(slice(grad, beside)), below_grad = over_adjoint(slice(grad, below), square);
  const Tensor lower_grad = slice(grad, corner) - times_adjoint(beside_grad, slice(packed, beside));
  const Tensor upper_grad = slice(grad, corner) - adjoint_times(slice(packed, below), below_grad);
  const Tensor middle = tril(lower_grad + adjoint_times(tril(square, -1), lower_grad), -1) +
                        triu(times_adjoint(upper_grad, triu(square)));
  const Tensor swapped = embed(over_adjoint(under_lower(middle), square), packed.shape(), corner) +
                         embed(beside_grad, packed.shape(), beside) + embed(below_grad, packed.shape(), below);
  const Tensor order = broadcast_to(as_column(pivot_order(b.output(1), rows)), packed.shape());
  return {put_along_axis(zeros_like(swapped), order, swapped, -2)};
}

Specs infer_qr(const Call& call) {
  const Tensor& a = call.input();
  const Shape batch = batch_of("qr", a);
  const Vectors vectors = call.attrs<Factoring>().vectors;
  const Size inner = vectors == Vectors::kFull ? a.size(-2) : min(a.size(-2), a.size(-1));
  const Spec r{extended(batch, {inner, a.size(-1)}), a.dtype()};
  if (vectors == Vectors::kNone) return {r};
  return {Spec{extended(batch, {a.size(-2), inner}), a.dtype()}, r};
}

Grads qr_vjp(const Backward& b) {
  const bool has_q = b.attrs<Factoring>().vectors != Vectors::kNone;
  const Tensors factors = has_q ? Tensors{b.output(0), b.output(1)} : qr(b.input(), Vectors::kThin);
  const Size count = min(factors[0].size(-2), factors[1].size(-1));
  const Tensor q = slice(factors[0], -1, 0, count), r = slice(factors[1], -2, 0, count);
  const Tensor r_grad = slice(grad_or_zeros(b, has_q ? 1 : 0), -2, 0, count);
  Tensor q_grad = has_q ? thin_grad(factors[0], grad_or_zeros(b, 0), count) : zeros_like(q);

  // The columns beside R's triangle are Q's adjoint times those of the input.
  const Tensor triangle = slice(r, -1, 0, count), beside_grad = slice(r_grad, -1, count, Range::kEnd);
  const bool is_wide = r.size(-1) != count;
  if (is_wide) q_grad = q_grad + matmul(q, times_adjoint(slice(r, -1, count, Range::kEnd), beside_grad));
  const Tensor middle = times_adjoint(triangle, slice(r_grad, -1, 0, count)) - adjoint_times(q_grad, q);
  const Tensor leading = over_adjoint(q_grad + matmul(q, mirrored(middle)), triangle);
  return {is_wide ? concat({leading, matmul(q, beside_grad)}, -1) : leading};
}

Specs infer_svd(const Call& call) {
  const Tensor& a = call.input();
  const Shape batch = batch_of("svd", a);
  const Vectors vectors = call.attrs<Factoring>().vectors;
  const Size rows = a.size(-2), columns = a.size(-1), count = min(rows, columns);
  const Spec values{extended(batch, {count}), real_part_of(a.dtype())};
  if (vectors == Vectors::kNone) return {values};
  const bool full = vectors == Vectors::kFull;
  return {Spec{extended(batch, {rows, full ? rows : count}), a.dtype()}, values,
          Spec{extended(batch, {full ? columns : count, columns}), a.dtype()}};
}

Grads svd_vjp(const Backward& b) {
  if (is_empty(b)) return no_slope(b);
  if (b.attrs<Factoring>().vectors == Vectors::kNone) {
    const Tensors factors = svd(b.input(), Vectors::kThin);
    return {matmul(factors[0] * as_row(b.grad()), factors[2])};
  }
  const Tensor values = b.output(1), whole_v = adjoint(b.output(2));
  const Size count = values.size(-1);
  const Tensor u = slice(b.output(0), -1, 0, count), v = slice(whole_v, -1, 0, count);
  if (!b.grad(0).defined() && !b.grad(2).defined()) return {times_adjoint(u * as_row(b.grad(1)), v)};

  const Tensor u_grad = thin_grad(b.output(0), grad_or_zeros(b, 0), count);
  const Tensor v_grad = thin_grad(whole_v, adjoint(grad_or_zeros(b, 2)), count);
  const Tensor u_turn = adjoint_times(u, u_grad), v_turn = adjoint_times(v, v_grad);
  // Apart, as only the first term is lost at a tie.
  const Tensor together = skew(u_turn + v_turn) * reciprocal_of_gaps(as_row(values) - as_column(values), values);
  const Tensor against = skew(u_turn - v_turn) * reciprocal_of_gaps(as_row(values) + as_column(values), values);
  Tensor left = matmul(u, (together + against) * 0.5 + diag_embed(grad_or_zeros(b, 1)));
  const Tensor inverted = reciprocal_of_gaps(as_row(values), values);
  if (u.size(-2) != count) left = left + (u_grad - matmul(u, u_turn)) * inverted;
  const Tensor grad = times_adjoint(left, v);
  return {v.size(-2) == count ? grad : grad + times_adjoint(u * inverted, v_grad - matmul(v, v_turn))};
}

Specs eigen_specs(const Call& call, DType values_dtype, DType vectors_dtype) {
  const Size order = order_of(call.op.name, call.input());
  const Shape batch = batch_of(call.op.name, call.input());
  Specs specs{Spec{extended(batch, {order}), values_dtype}};
  if (call.attrs<Factoring>().vectors != Vectors::kNone)
    specs.push_back({extended(batch, {order, order}), vectors_dtype});
  return specs;
}

Grads eigh_vjp(const Backward& b) {
  if (is_empty(b)) return no_slope(b);
  const auto& factoring = b.attrs<Factoring>();
  const bool has_vectors = factoring.vectors != Vectors::kNone;
  const Tensor v = has_vectors ? b.output(1) : eigh(b.input(), factoring.upper, true)[1];
  if (!has_vectors || !b.grad(1).defined()) return {times_adjoint(v * as_row(b.grad()), v)};
  const Tensor values = b.output(0);
  const Tensor turn =
      skew(adjoint_times(v, b.grad(1))) * reciprocal_of_gaps(as_row(values) - as_column(values), values);
  return {times_adjoint(matmul(v, turn * 0.5 + diag_embed(grad_or_zeros(b, 0))), v)};
}

Grads eig_vjp(const Backward& b) {
  if (is_empty(b)) return no_slope(b);
  const bool has_vectors = b.attrs<Factoring>().vectors != Vectors::kNone;
  const Tensor v = has_vectors ? b.output(1) : eig(swap_axes(b.input(), -1, -2), true)[1];
  Tensor middle = diag_embed(grad_or_zeros(b, 0));
  if (has_vectors && b.grad(1).defined()) {
    const Tensor values = b.output(0), turn = adjoint_times(v, b.grad(1));
    // The vectors keep their length.
    const Tensor stretch = adjoint_times(v, v * as_row(real(diagonal_of(turn))));
    middle = middle + (turn - stretch) * reciprocal_of_gaps(conj(as_row(values) - as_column(values)), values);
  }
  Tensor grad = solve(adjoint(v), times_adjoint(middle, v), Singular::kAllow);
  // Values alone are in the transpose's order.
  if (!has_vectors) grad = swap_axes(grad, -1, -2);
  return {is_complex(b.input_spec().dtype) ? grad : real(grad)};
}

Factoring with_vectors(bool vectors, bool upper = false) { return {vectors ? Vectors::kThin : Vectors::kNone, upper}; }

}  // namespace

const Op kCholesky{
    .name = "cholesky",
    .infer = [](const Call& call) -> Specs {
      order_of("cholesky", call.input());
      return {call.input().spec()};
    },
    .saves = kOutputs,
    .vjp = cholesky_vjp,
};

const Op kLu{.name = "lu", .infer = infer_lu, .saves = kOutputs, .vjp = lu_vjp};

const Op kPivotOrder{
    .name = "pivot_order",
    .infer = [](const Call& call) -> Specs {
      const Size rows = call.attrs<PivotRows>().rows;
      Shape shape = call.input().shape();
      check(!shape.empty() && !known_less(rows, shape.back()), "lu", "pivots of shape ", shape, " do not suit ", rows,
            " rows");
      shape.back() = rows;
      return {Spec{shape, DType::kInt64}};
    },
};

const Op kQr{.name = "qr", .infer = infer_qr, .saves = kInputs | kOutputs, .vjp = qr_vjp};
const Op kSvd{.name = "svd", .infer = infer_svd, .saves = kInputs | kOutputs, .vjp = svd_vjp};

const Op kEigh{
    .name = "eigh",
    .infer =
        [](const Call& call) { return eigen_specs(call, real_part_of(call.input().dtype()), call.input().dtype()); },
    .saves = kInputs | kOutputs,
    .vjp = eigh_vjp,
};

const Op kEig{
    .name = "eig",
    .infer =
        [](const Call& call) {
          const DType dtype = promote(call.input().dtype(), DType::kComplex64);
          return eigen_specs(call, dtype, dtype);
        },
    .saves = kInputs | kOutputs,
    .vjp = eig_vjp,
};

Tensor cholesky(const Tensor& a, bool upper) { return apply_widened(kCholesky, {a}, Factoring{.upper = upper})[0]; }
Tensors lu(const Tensor& a, bool pivot) { return apply_widened(kLu, {a}, Factoring{.pivot = pivot}); }

Tensor pivot_order(const Tensor& pivots, Size rows) {
  check_type(is_integer(pivots.dtype()), "lu", "the pivots are ", pivots.dtype(), ", but must be integers");
  return apply(kPivotOrder, {pivots}, PivotRows{rows});
}

Tensors lu_unpack(const Tensor& packed, const Tensor& pivots) {
  const Shape batch = batch_of("lu_unpack", packed);
  const Size rows = packed.size(-2), count = min(rows, packed.size(-1));
  check(may_equal(pivots.shape(), extended(batch, {count})), "lu_unpack", "x is ", packed.shape(),
        ", so the pivots must be ", extended(batch, {count}), ", not ", pivots.shape());
  return {cast(equal(as_column(iota(rows)), as_row(pivot_order(pivots, rows))), packed.dtype()),
          tril(slice(packed, -1, 0, count), -1) + eye(rows, count, packed.dtype()), triu(slice(packed, -2, 0, count))};
}

Tensors qr(const Tensor& a, Vectors vectors) { return apply_widened(kQr, {a}, Factoring{vectors}); }
Tensors svd(const Tensor& a, Vectors vectors) { return apply_widened(kSvd, {a}, Factoring{vectors}); }
Tensors eigh(const Tensor& a, bool upper, bool vectors) {
  return apply_widened(kEigh, {a}, with_vectors(vectors, upper));
}
Tensors eig(const Tensor& a, bool vectors) { return apply_widened(kEig, {a}, with_vectors(vectors)); }

}  // namespace sampan
