#include "backends/cpu/lapack.h"

#include <limits>

#include "backends/cpu/blas.h"

namespace sampan::cpu {

bool has_lapack() {
  static const bool found = blas_function("scipy_sgetrf_") != nullptr;
  return found;
}

int Routine::narrowed(int64_t size) {
  check(size <= std::numeric_limits<int>::max(), "linalg", "a size of ", size, " is too large for LAPACK");
  return static_cast<int>(size);
}

void* Routine::find(DType dtype) const {
  const auto precision = static_cast<size_t>(dtype) - static_cast<size_t>(DType::kFloat32);
  void* function = found_[precision].load(std::memory_order_relaxed);
  if (function != nullptr) return function;
  const std::string name =
      text("scipy_", std::string_view("sdcz").substr(precision, 1), is_complex(dtype) ? complex_name_ : name_, "_");
  function = blas_function(name.c_str());
  if (function == nullptr) {
    fail(ErrorKind::kRuntime, "linalg", "it needs ", name,
         " from libscipy_openblas.so, of the package scipy-openblas32, which could not be loaded");
  }
  found_[precision].store(function, std::memory_order_relaxed);
  return function;
}

void fill_with_nan(Outputs outputs, int64_t item, int64_t count) {
  for (const Tensor& output : outputs) {
    const int64_t parts = output.numel() / count * (is_complex(output.dtype()) ? 2 : 1);
    if (real_part_of(output.dtype()) == DType::kFloat32) {
      std::fill_n(elements<float>(output) + item * parts, parts, std::numeric_limits<float>::quiet_NaN());
    } else {
      std::fill_n(elements<double>(output) + item * parts, parts, std::numeric_limits<double>::quiet_NaN());
    }
  }
}

int64_t matrix_count(const Tensor& x) { return Lanes(x, x.rank() - 2).outer; }

void for_matrices(int64_t count, int64_t work, FunctionRef<void(int64_t begin, int64_t end)> run) {
  if (count == 1) {
    run(0, 1);
  } else if (count > 1) {
    parallel_for(count, items_per_thread(work), run);
  }
}

}  // namespace sampan::cpu
