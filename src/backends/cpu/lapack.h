// Calls into LAPACK and BLAS, and the column-major matrices that they take.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <tuple>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/movement_table.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/lanes.h"
#include "core/allocator.h"
#include "core/elements.h"
#include "core/thread_pool.h"

namespace sampan::cpu {

template <class T>
using RealOf = decltype(std::abs(T()));

// Without it, LU and triangular systems run in plain loops, and the other decompositions are errors.
bool has_lapack();

// One routine in its four precisions, named without their letter.
class Routine {
 public:
  constexpr explicit Routine(const char* name, const char* complex_name = nullptr)
      : name_(name), complex_name_(complex_name != nullptr ? complex_name : name) {}

  // Takes pointers, and the scalars that Fortran wants pointers to.
  template <class T, class... Arguments>
  void call(Arguments... arguments) const {
    std::tuple held{narrowed(arguments)...};
    std::apply(
        [&](auto&... each) {
          // The lengths of up to four strings follow the arguments.
          using Function = void (*)(decltype(address(each))..., size_t, size_t, size_t, size_t);
          reinterpret_cast<Function>(find(dtype_of<T>()))(address(each)..., 1, 1, 1, 1);
        },
        held);
  }

 private:
  template <class Argument>
  static Argument narrowed(Argument argument) {
    return argument;
  }
  static int narrowed(int64_t size);
  template <class Argument>
  static const void* address(const Argument& argument) {
    if constexpr (std::is_pointer_v<Argument>) {
      return argument;
    } else {
      return &argument;
    }
  }
  void* find(DType dtype) const;

  const char* name_;
  const char* complex_name_;
  mutable std::array<std::atomic<void*>, 4> found_{};
};

inline constinit const Routine kGemm("gemm");
inline constinit const Routine kTrsm("trsm");

// Uninitialised.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t size = 0) : memory_(static_cast<size_t>(size + 1) * sizeof(T)), size_(size) {}
  T* data() const { return memory_.as<T>(); }
  int64_t size() const { return size_; }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  Scratch memory_;
  int64_t size_;
};

// Calls `run(work, size)` to ask for the size of its workspace, and then with one.
template <class T, class Run>
void with_workspace(Buffer<T>& work, Run run) {
  if (work.size() == 0) {
    T wanted{};
    run(&wanted, int64_t{-1});
    // The size comes back as a float, and so may have been rounded down.
    work = Buffer<T>(static_cast<int64_t>(static_cast<double>(std::real(wanted)) * 1.000001) + 1);
  }
  run(work.data(), work.size());
}

template <class T>
T* elements(const Tensor& x) {
  return reinterpret_cast<T*>(data_of(x));
}

// Writes `from[i * from_stride + j]` to `to[j * stride + i]`. With no stride given, the lines of `from` are dense.
template <class From, class To>
[[gnu::noinline]] void transpose_into(const From* from, int64_t lines, int64_t length, To* to, int64_t stride,
                                      int64_t from_stride = 0) {
  constexpr int64_t kBlock = 8;
  if (from_stride == 0) from_stride = length;
  if constexpr (std::is_same_v<From, To> && sizeof(To) <= 8) {
    if (std::min(lines, length) > 2 * kBlock) {
      isa_kernels().movement->transpose[std::countr_zero(sizeof(To))]({to, stride, from, from_stride, length, lines});
      return;
    }
  }
  for (int64_t first = 0; first < lines; first += kBlock) {
    const int64_t last = std::min(first + kBlock, lines);
    for (int64_t j = 0; j < length; ++j) {
      for (int64_t i = first; i < last; ++i) to[j * stride + i] = static_cast<To>(from[i * from_stride + j]);
    }
  }
}

// The same into dense memory, on the thread pool.
template <class From, class To>
void transpose_shared(const From* from, int64_t lines, int64_t length, To* to) {
  parallel_for(lines, items_per_thread(length), [&](int64_t begin, int64_t end) {
    transpose_into(from + begin * length, end - begin, length, to + begin, lines);
  });
}

template <class T>
bool is_finite(const T* values, int64_t count) {
  const auto* parts = reinterpret_cast<const RealOf<T>*>(values);
  bool finite = true;
  for (int64_t i = 0; i < count * (kIsComplex<T> ? 2 : 1); ++i) finite &= std::isfinite(parts[i]);
  return finite;
}

template <class T>
bool is_finite_triangle(const T* matrix, int64_t n, bool upper) {
  bool finite = true;
  for (int64_t row = 0; row < n; ++row)
    finite &= is_finite(matrix + row * n + (upper ? row : 0), upper ? n - row : row + 1);
  return finite;
}

// Makes one item of a batch NaN in every output.
void fill_with_nan(Outputs outputs, int64_t item, int64_t count);

// How many matrices a tensor holds.
int64_t matrix_count(const Tensor& x);

// Shares a batch among the threads, or leaves them to a single matrix.
void for_matrices(int64_t count, int64_t work, FunctionRef<void(int64_t begin, int64_t end)> run);

// The kernel `run<T>` for the first input's dtype, given allocated outputs.
template <template <class> class Family>
void run_for_dtype(const Call& call, Outputs outputs) {
  for (const Tensor& output : outputs) allocate(output);
  const DType dtype = call.input().dtype();
  if (dtype == DType::kFloat32) {
    Family<float>::run(call, outputs);
  } else if (dtype == DType::kFloat64) {
    Family<double>::run(call, outputs);
  } else if (dtype == DType::kComplex64) {
    Family<Complex64>::run(call, outputs);
  } else {
    Family<Complex128>::run(call, outputs);
  }
}

}  // namespace sampan::cpu
