#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/lanes.h"
#include "core/elements.h"
#include "core/thread_pool.h"
#include "ops/scan.h"

namespace sampan::cpu {
namespace {

// Neighbouring lanes are scanned together, so that memory is read in order.
constexpr int64_t kBlock = 128;

// `step(total, x, factor)` takes a running total one element further.
template <class T, class Step>
void scan_lanes(const T* x, const T* factors, T* y, const Lanes& lanes, bool reverse, Step step) {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
  const int64_t blocks = (lanes.inner + kBlock - 1) / kBlock;
  const int64_t stride = reverse ? -lanes.inner : lanes.inner;
  const int64_t length = lanes.length;
  const int64_t grain = items_per_thread(length * std::min(lanes.inner, kBlock));
  parallel_for(lanes.outer * blocks, grain, [&](int64_t begin, int64_t end) {
    Total totals[kBlock];
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block % blocks * kBlock;
      const int64_t width = std::min(kBlock, lanes.inner - first);
      int64_t at = (block / blocks * length + (reverse ? length - 1 : 0)) * lanes.inner + first;
      for (int64_t j = 0; j < width; ++j) totals[j] = y[at + j] = x[at + j];
      Total total = x[at];
      for (int64_t i = 1; i < length; ++i) {
        at += stride;
        if (width == 1) {
          total = step(total, Total(x[at]), Total(factors[at]));
          y[at] = static_cast<T>(total);
          continue;
        }
        for (int64_t j = 0; j < width; ++j) {
          totals[j] = step(totals[j], Total(x[at + j]), Total(factors[at + j]));
          y[at + j] = static_cast<T>(totals[j]);
        }
      }
    }
  });
}

DType working_dtype(DType dtype) {
  if (is_complex(dtype)) return DType::kComplex128;
  return is_floating(dtype) ? widened(dtype) : DType::kInt64;
}

template <class Step>
void scan(const Call& call, Outputs outputs) {
  const Tensor& result = outputs[0];
  allocate(result);
  if (result.numel() == 0) return;
  const DType dtype = working_dtype(result.dtype());
  const Tensor x = row_major(call.input(), dtype);
  const Tensor factors = call.input_count() > 1 ? row_major(call.input(1), dtype) : x;
  const Tensor y = dtype == result.dtype() ? result : make_tensor({result.shape(), dtype}, result.device());
  if (!y.is(result)) allocate(y);
  const auto& attributes = call.attrs<Scan>();
  const auto run = [&]<class T>(T* target) {
    scan_lanes(data_of<T>(x), data_of<T>(factors), target, Lanes(x, attributes.axis), attributes.reverse, Step());
  };
  if (dtype == DType::kFloat32) run(data_of<float>(y));
  if (dtype == DType::kFloat64) run(data_of<double>(y));
  if (dtype == DType::kComplex128) run(data_of<Complex128>(y));
  if (dtype == DType::kInt64) run(data_of<uint64_t>(y));  // Unsigned, so that overflow wraps.
  if (!y.is(result)) copy(y, result);
}

struct Add {
  template <class T>
  T operator()(T total, T x, T /*factor*/) const {
    return total + x;
  }
};

struct Multiply {
  template <class T>
  T operator()(T total, T x, T /*factor*/) const {
    return total * x;
  }
};

struct Carry {
  template <class T>
  T operator()(T total, T x, T factor) const {
    return x + factor * total;
  }
};

constexpr Kernel kKernels[] = {{&kCumsum, scan<Add>}, {&kCumprod, scan<Multiply>}, {&kRecurrence, scan<Carry>}};

}  // namespace

Kernels scan_kernels() { return kKernels; }

}  // namespace sampan::cpu
