#define POCKETFFT_NO_MULTITHREADING
#include <pythonic/numpy/fft/pocketfft.hpp>

#include "backends/cpu/kernels.h"
#include "backends/cpu/lanes.h"
#include "core/thread_pool.h"
#include "ops/signal.h"

namespace sampan::cpu {
namespace {

pocketfft::stride_t byte_strides(const Lanes& lanes, DType dtype) {
  const auto item = static_cast<int64_t>(item_size(dtype));
  return {lanes.length * lanes.inner * item, lanes.inner * item, item};
}

template <class T>
void transform(const Tensor& x, const Tensor& y, const Fft& fft) {
  using Complex = std::complex<T>;
  const Lanes from(x, fft.axis), to(y, fft.axis);
  const pocketfft::stride_t x_strides = byte_strides(from, x.dtype()), y_strides = byte_strides(to, y.dtype());
  const int64_t length = fft.length.value();
  parallel_for(from.outer, items_per_thread(length * from.inner), [&](int64_t begin, int64_t end) {
    const pocketfft::shape_t shape{static_cast<size_t>(end - begin), static_cast<size_t>(length),
                                   static_cast<size_t>(from.inner)};
    const void* source = data_of(x) + begin * x_strides[0];
    void* target = data_of(y) + begin * y_strides[0];
    if (fft.kind == Fft::Kind::kFromReal) {
      pocketfft::r2c(shape, x_strides, y_strides, 1, true, static_cast<const T*>(source), static_cast<Complex*>(target),
                     T(1));
    } else if (fft.kind == Fft::Kind::kToReal) {
      pocketfft::c2r(shape, x_strides, y_strides, 1, false, static_cast<const Complex*>(source),
                     static_cast<T*>(target), T(1));
    } else {
      pocketfft::c2c(shape, x_strides, y_strides, {1}, fft.kind == Fft::Kind::kForward,
                     static_cast<const Complex*>(source), static_cast<Complex*>(target), T(1));
    }
  });
}

void run_fft(const Call& call, Outputs outputs) {
  allocate(outputs[0]);
  if (outputs[0].numel() == 0) return;
  const Tensor x = row_major(call.input());
  const bool is_single = x.dtype() == DType::kFloat32 || x.dtype() == DType::kComplex64;
  (is_single ? transform<float> : transform<double>)(x, outputs[0], call.attrs<Fft>());
}

constexpr Kernel kKernels[] = {{&kFft, run_fft}};

}  // namespace

Kernels fft_kernels() { return kKernels; }

}  // namespace sampan::cpu
