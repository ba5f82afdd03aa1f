#include "ops/signal.h"

#include "graph/apply.h"
#include "ops/widening.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/movement.h"

namespace sampan {
namespace {

using Kind = Fft::Kind;

DType complex_dtype(DType dtype) { return promote(dtype, DType::kComplex64); }

int checked_axis(const char* op, const Tensor& x, int64_t axis) {
  check(x.rank() > 0, op, "x is 0-d, but needs an axis");
  return normalize_axis(op, axis, x.rank());
}

Tensor as_complex(const Tensor& x) { return cast(x, complex_dtype(to_inexact(x).dtype())); }

Specs infer_fft(const Call& call) {
  const auto& [kind, axis, length, scale] = call.attrs<Fft>();
  Spec spec = call.input().spec();
  check(may_be_less(0, length), "fft", "the signal's length is ", length, ", and must be positive");
  if (kind == Kind::kFromReal) {
    spec.shape[axis] = length / 2 + 1;
    spec.dtype = complex_dtype(spec.dtype);
  } else if (kind == Kind::kToReal) {
    check(may_equal(spec.shape[axis], length / 2 + 1), "irfft", "a signal of length ", length, " has ", length / 2 + 1,
          " frequencies, not ", spec.shape[axis]);
    spec.shape[axis] = length;
    spec.dtype = spec.dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  }
  return {spec};
}

Grads fft_vjp(const Backward& b) {
  const auto& [kind, axis, length, scale] = b.attrs<Fft>();
  const Tensor grad = b.grad();
  if (kind == Kind::kForward || kind == Kind::kInverse) return {fft(grad, axis, kind == Kind::kForward, scale)};
  if (kind == Kind::kFromReal) {
    return {real(fft(embed(grad, b.input_spec().shape, {Range{axis, 0, grad.size(axis)}}), axis, true, scale))};
  }
  // All frequencies but the first and the middle one stand for their mirror images too.
  Shape along(grad.rank(), 1);
  along[axis] = length / 2 + 1;
  const Tensor twice = reshape(iota(along[axis]) * 2, along);
  return {rfft(grad, axis, scale) * (cast(not_equal(remainder(twice, length), 0), grad.dtype()) + 1)};
}

Tensor frame_positions(const char* op, Size frames, Size length, Size hop) {
  check(may_be_less(0, length) && may_be_less(0, hop), op, "the frame length (", length, ") and the hop (", hop,
        ") must be positive");
  return unsqueeze(iota(frames) * hop, {1}) + iota(length);
}

}  // namespace

const Op kFft{.name = "fft", .infer = infer_fft, .vjp = fft_vjp};

Tensor fft(const Tensor& x, int64_t axis, bool inverse, FftScale scale) {
  const int along = checked_axis("fft", x, axis);
  return apply(kFft, {as_complex(x)}, Fft{inverse ? Kind::kInverse : Kind::kForward, along, x.size(along), scale});
}

Tensor rfft(const Tensor& x, int64_t axis, FftScale scale) {
  check_type(!is_complex(x.dtype()), "rfft", "x is ", x.dtype(), ", but must be real");
  const int along = checked_axis("rfft", x, axis);
  return apply(kFft, {widen(to_inexact(x))}, Fft{Kind::kFromReal, along, x.size(along), scale});
}

Tensor irfft(const Tensor& x, Size length, int64_t axis, FftScale scale) {
  return apply(kFft, {as_complex(x)}, Fft{Kind::kToReal, checked_axis("irfft", x, axis), length, scale});
}

Tensor frame(const Tensor& x, Size length, Size hop, int64_t axis) {
  const Size size = x.size(checked_axis("frame", x, axis));
  check(!known_less(size, length), "frame", "a signal of length ", size, " is shorter than a frame of ", length);
  // There is always a first frame, so that a signal that turns out too short fails when it is read.
  const Size frames = max(size - length, 0) / max(hop, 1) + 1;
  return index_select(x, frame_positions("frame", frames, length, hop), axis, "frame");
}

Tensor overlap_add(const Tensor& frames, Size hop, int64_t axis) {
  const int along = checked_axis("overlap_add", frames, axis);
  check(along + 1 < frames.rank(), "overlap_add", "x is ", frames.shape(),
        "; it needs an axis after that of the frames");
  const Size count = frames.size(along), length = frames.size(along + 1);
  const Tensor positions = frame_positions("overlap_add", count, length, hop);
  Shape shape = frames.shape();
  shape.erase(shape.begin() + along);
  shape[along] = (count - 1) * hop + length;
  return index_add(zeros(shape, frames.dtype()), flatten(positions), flatten(frames, along, along + 1), along);
}

}  // namespace sampan
