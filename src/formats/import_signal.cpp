// Fourier transforms, and the frames of a signal.
#include "formats/import_rule.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/signal.h"
#include "sampan/ops/view.h"

namespace sampan::formats {
namespace {

Ints axes_of(const Use& op) {
  const Ints axes = op.integers("axes");
  check(!axes.empty() && op.input().rank() > 0, "fft", "it needs an axis");
  return normalize_axes("fft", axes, op.input().rank());
}

Tensor divided(const Tensor& x, Size count, bool by_root) {
  const Tensor divisor = cast(reshape(from_sizes({count}), {}), real(x).dtype());
  return x / (by_root ? sqrt(divisor) : divisor);
}

// `normalization` names the direction that divides by the number of points in the signal.
Tensor normalized(const Use& op, const Tensor& y, const Tensor& signal) {
  enum { kBackward, kForward, kOrtho };
  const int mode = op.choice("normalization", {"backward", "forward", "ortho"});
  if (mode == (op.flag("forward") ? kBackward : kForward)) return y;
  Size count = 1;
  for (const int64_t axis : axes_of(op)) count *= signal.size(axis);
  return divided(y, count, mode == kOrtho);
}

Tensor transformed(const Use& op, Tensor x, const Ints& axes) {
  for (const int64_t axis : axes) x = fft(x, axis, !op.flag("forward"));
  return x;
}

Tensor fft_c2c(const Use& op) { return normalized(op, transformed(op, op.input(), axes_of(op)), op.input()); }

// In these two, the last of the axes has half a spectrum.
Tensor fft_r2c(const Use& op) {
  if (!op.flag("onesided")) return fft_c2c(op);
  const Ints axes = axes_of(op);
  const Tensor half = rfft(op.input(), axes.back());
  return normalized(op, transformed(op, op.flag("forward") ? half : conj(half), {axes.begin(), axes.end() - 1}),
                    op.input());
}

Tensor fft_c2r(const Use& op) {
  const Ints axes = axes_of(op);
  const int64_t given = op.integer("last_dim_size");
  const Size length = given > 0 ? given : (op.input().size(axes.back()) - 1) * 2;
  const Tensor half = transformed(op, op.input(), {axes.begin(), axes.end() - 1});
  const Tensor y = irfft(op.flag("forward") ? conj(half) : half, length, axes.back());
  return normalized(op, y, y);
}

// Frames come first along axis 0, and last along axis -1.
Tensor import_frame(const Use& op) {
  const int64_t axis = op.integer("axis");
  const Tensor frames = frame(op.input(), op.integer("frame_length"), op.integer("hop_length"), axis);
  return axis == 0 ? frames : swap_axes(frames, -1, -2);
}

Tensor import_overlap_add(const Use& op) {
  if (op.integer("axis") == 0) return overlap_add(op.input(), op.integer("hop_length"), 0);
  return overlap_add(swap_axes(op.input(), -1, -2), op.integer("hop_length"));
}

Tensor stft(const Use& op) {
  const Size length = op.integer("n_fft");
  const Tensor frames = frame(op.input(), length, op.integer("hop_length")) * op.input(1);
  const Tensor spectra = op.flag("onesided") ? rfft(frames) : fft(frames);
  return swap_axes(op.flag("normalized") ? divided(spectra, length, true) : spectra, -1, -2);
}

constexpr ImportRule kRules[] = {
    {"fft_c2c", fft_c2c},
    {"fft_r2c", fft_r2c},
    {"fft_c2r", fft_c2r},
    {"frame", import_frame},
    {"overlap_add", import_overlap_add},
    {"stft", stft},
};

}  // namespace

std::span<const ImportRule> signal_imports() { return kRules; }

}  // namespace sampan::formats
