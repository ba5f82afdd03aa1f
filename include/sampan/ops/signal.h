#pragma once

#include "sampan/tensor.h"

namespace sampan {

// What divides a transform: nothing, the square root of the signal's length, or that length.
enum class FftScale { kNone, kRoot, kLength };

// Fourier transforms along one axis of any length. Unscaled, there and back multiplies by the length.
Tensor fft(const Tensor& x, int64_t axis = -1, bool inverse = false, FftScale scale = FftScale::kNone);
// Between a real signal and the first length / 2 + 1 of its frequencies.
Tensor rfft(const Tensor& x, int64_t axis = -1, FftScale scale = FftScale::kNone);
Tensor irfft(const Tensor& x, Size length, int64_t axis = -1, FftScale scale = FftScale::kNone);

// The axis becomes two: [frames, length], with a frame every `hop` elements.
Tensor frame(const Tensor& x, Size length, Size hop, int64_t axis = -1);
// Its adjoint, which joins `axis` and the next.
Tensor overlap_add(const Tensor& frames, Size hop, int64_t axis = -2);

}  // namespace sampan
