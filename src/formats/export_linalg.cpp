// Linear algebra and Fourier transforms.
#include "formats/export_rule.h"
#include "ops/linalg.h"
#include "ops/signal.h"

namespace sampan::formats {
namespace {

Values write_all(const Export& op, const char* name, int count, AttributeList attributes = {}) {
  std::vector<Spec> results;
  results.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) results.push_back(op.output(i));
  return op.program.emit_all(name, {op.input()}, std::move(attributes), results);
}

Values unary(const Export& op) { return {op.emit({op.input()})}; }
Values given_value(const Export& op) { return {op.input(1)}; }
Vectors vectors_of(const Export& op) { return op.attrs<Factoring>().vectors; }

// With the result's shape, Paddle cannot take the right side for a batch of vectors.
Values write_solve(const Export& op) {
  return {op.emit({op.input(0), op.program.expand(op.input(1), op.output().shape)})};
}

Values write_triangular_solve(const Export& op) {
  const auto& [upper, transpose, unit] = op.attrs<Triangle>();
  return {op.emit({op.input(0), op.input(1)},
                  {flag("upper", upper), flag("transpose", transpose), flag("unitriangular", unit)})};
}

// Each column of the permutation matrix has its 1 in the row that is wanted.
Values write_pivot_order(const Export& op) {
  ProgramBuilder& program = op.program;
  const Shape& order = op.output().shape;
  const Spec lower{matrices::extended(order, {op.input().shape().back()})};
  const Spec upper{matrices::extended(op.input().shape(), {op.input().shape().back()})};
  const Value permutation = program.emit_all(
      "lu_unpack", {program.full(lower.shape, 0, lower.dtype), program.cast(op.input(), DType::kInt32)},
      {flag("unpack_ludata", true), flag("unpack_pivots", true)},
      {Spec{matrices::extended(order, {order.back()})}, lower, upper})[0];
  return {program.emit("argmax", {permutation, program.argument(-2, DType::kInt64)},
                       {flag("keepdims", false), flag("flatten", false), dtype_attribute(DType::kInt64)}, op.output())};
}

Values write_qr(const Export& op) {
  if (vectors_of(op) != Vectors::kNone) {
    return write_all(op, "qr", 2, {string("mode", vectors_of(op) == Vectors::kFull ? "complete" : "reduced")});
  }
  return {
      op.program.emit_all("qr", {op.input()}, {string("mode", "r")}, {Spec{{0}, op.output().dtype}, op.output()})[1]};
}

Values write_svd(const Export& op) {
  if (vectors_of(op) == Vectors::kNone) {
    op.require(!is_complex(op.input().dtype()), "svdvals of complex matrices");
    return write_all(op, "svdvals", 1);
  }
  return write_all(op, "svd", 3, {flag("full_matrices", vectors_of(op) == Vectors::kFull)});
}

Values write_eigh(const Export& op) {
  const char* triangle = op.attrs<Factoring>().upper ? "U" : "L";
  return op.program.emit_all("eigh", {op.input()}, {string("UPLO", triangle)}, {op.output(), op.input().spec});
}

Values write_eig(const Export& op) {
  return vectors_of(op) == Vectors::kNone ? write_all(op, "eigvals", 1) : write_all(op, "eig", 2);
}

// Paddle's "normalization" names the direction that divides by the length.
Values write_fft(const Export& op) {
  const auto& [kind, axis, length, scale] = op.attrs<Fft>();
  const bool forward = kind == Fft::Kind::kForward || kind == Fft::Kind::kFromReal;
  const char* divided = forward == (scale == FftScale::kLength) ? "forward" : "backward";
  AttributeList attributes{int64s("axes", {axis}),
                           string("normalization", scale == FftScale::kRoot ? "ortho" : divided),
                           flag("forward", forward)};
  const char* name = "fft_c2c";
  if (kind == Fft::Kind::kFromReal) {
    name = "fft_r2c";
    attributes.push_back(flag("onesided", true));
  } else if (kind == Fft::Kind::kToReal) {
    name = "fft_c2r";
    op.require(!length.is_symbolic() || length % 2 == 0, "an inverse real transform to a length that may be odd");
    attributes.push_back({"last_dim_size", Attribute::Kind::kInt64, {length.is_symbolic() ? 0 : length.value()}});
  }
  return {op.program.emit(name, {op.input()}, std::move(attributes), op.output())};
}

constexpr ExportRule kRules[] = {
    {&kSolve, "solve", write_solve},
    {&kInverse, "inverse", unary},
    {&kTriangularSolve, "triangular_solve", write_triangular_solve},
    {&kCofactors, "", given_value},
    {&kPinv, "", given_value},
    {&kDet, "det", unary},
    {&kSlogdet, "slogdet", unary},
    {&kCholesky, "cholesky",
     [](const Export& op) { return write_all(op, op.name, 1, {flag("upper", op.attrs<Factoring>().upper)}); }},
    {&kLu, "lu",
     [](const Export& op) { return write_all(op, op.name, 3, {flag("pivot", op.attrs<Factoring>().pivot)}); }},
    {&kPivotOrder, "", write_pivot_order},
    {&kQr, "", write_qr},
    {&kSvd, "", write_svd},
    {&kEigh, "", write_eigh},
    {&kEig, "", write_eig},
    {&kFft, "", write_fft},
};

}  // namespace

std::span<const ExportRule> linalg_exports() { return kRules; }

}  // namespace sampan::formats
