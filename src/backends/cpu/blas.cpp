#include "backends/cpu/blas.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/elements.h"
#include "core/thread_pool.h"

namespace sampan::cpu {
namespace {

std::string& blas_path() {
  static std::string path = "libscipy_openblas.so";
  return path;
}

// NOLINTBEGIN(concurrency-mt-unsafe): the environment is the only way to keep OpenBLAS from starting threads.
void* open_without_threads() {
  constexpr const char* kVariable = "OPENBLAS_NUM_THREADS";
  const char* given = std::getenv(kVariable);
  const auto before = given != nullptr ? std::optional<std::string>(given) : std::nullopt;
  setenv(kVariable, "1", 1);
  void* library = dlopen(blas_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (before) {
    setenv(kVariable, before->c_str(), 1);
  } else {
    unsetenv(kVariable);
  }
  return library;
}
// NOLINTEND(concurrency-mt-unsafe)

template <class T>
void multiply_plainly(const DenseProduct& p) {
  const auto at = [](const DenseProduct::Factor& factor, int64_t row, int64_t column) {
    if (factor.transposed) std::swap(row, column);
    return reinterpret_cast<const T*>(factor.data)[row * factor.stride + column];
  };
  for (int64_t row = 0; row < p.rows; ++row) {
    T* sums = reinterpret_cast<T*>(p.c) + row * p.columns;
    std::fill_n(sums, p.columns, T());
    for (int64_t k = 0; k < p.depth; ++k) {
      const T factor = at(p.a, row, k);
      for (int64_t column = 0; column < p.columns; ++column) sums[column] += factor * at(p.b, k, column);
    }
  }
}

template <class T>
void multiply_with_blas(const char* name, const DenseProduct& p) {
  using Coefficient = std::conditional_t<kIsComplex<T>, const T*, T>;
  using Function =
      void (*)(int, int, int, int, int, int, Coefficient, const void*, int, const void*, int, Coefficient, void*, int);
  static const auto gemm = reinterpret_cast<Function>(blas_function(name));
  if (gemm == nullptr ||
      std::max({p.rows, p.columns, p.depth, p.a.stride, p.b.stride}) > std::numeric_limits<int>::max()) {
    multiply_plainly<T>(p);
    return;
  }
  constexpr int kRowMajor = 101;
  constexpr int kAsItIs = 111;
  constexpr int kTransposed = 112;
  const auto coefficient = [](const T& value) -> Coefficient {
    if constexpr (kIsComplex<T>) {
      return &value;
    } else {
      return value;
    }
  };
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  gemm(kRowMajor, p.a.transposed ? kTransposed : kAsItIs, p.b.transposed ? kTransposed : kAsItIs, narrow(p.rows),
       narrow(p.columns), narrow(p.depth), coefficient(T(1)), p.a.data, narrow(p.a.stride), p.b.data,
       narrow(p.b.stride), coefficient(T(0)), p.c, narrow(p.columns));
}

void multiply_serially(const DenseProduct& p) {
  if (p.dtype == DType::kFloat64) {
    multiply_with_blas<double>("scipy_cblas_dgemm", p);
  } else if (p.dtype == DType::kComplex64) {
    multiply_with_blas<Complex64>("scipy_cblas_cgemm", p);
  } else if (p.dtype == DType::kComplex128) {
    multiply_with_blas<Complex128>("scipy_cblas_zgemm", p);
  } else {
    multiply_plainly<uint64_t>(p);
  }
}

}  // namespace

void set_blas_path(std::string path) { blas_path() = std::move(path); }

void* blas_function(const char* name) {
  static void* const library = open_without_threads();
  return library != nullptr ? dlsym(library, name) : nullptr;
}

void multiply(const DenseProduct& product) {
  constexpr int64_t kWorkPerThread = int64_t{1} << 17;
  const int64_t bytes = item_size(product.dtype);
  parallel_for(product.rows, kWorkPerThread / (product.columns * product.depth) + 1, [&](int64_t begin, int64_t end) {
    DenseProduct part = product;
    part.rows = end - begin;
    part.a.data += begin * (part.a.transposed ? 1 : part.a.stride) * bytes;
    part.c += begin * part.columns * bytes;
    multiply_serially(part);
  });
}

}  // namespace sampan::cpu
