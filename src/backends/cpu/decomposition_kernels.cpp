// The kernels built on unitary transformations: QR, singular values and eigenvalues.
#include "backends/cpu/families.h"
#include "backends/cpu/lapack.h"
#include "backends/cpu/symmetric_eigen.h"
#include "ops/linalg.h"

namespace sampan::cpu {
namespace {

constinit const Routine kGeev("geev");
constinit const Routine kGeqrf("geqrf");
constinit const Routine kGesdd("gesdd");
constinit const Routine kOrgqr("orgqr", "ungqr");
constinit const Routine kSyevd("syevd", "heevd");

// An iteration costs this many times the arithmetic of a product.
constexpr int64_t kIterations = 32;
// Below this order LAPACK does not divide and conquer either, and its vectors have the signs that Paddle's do.
constexpr int64_t kLeastDivided = 26;

Vectors vectors_of(const Call& call) { return call.attrs<Factoring>().vectors; }

void check_converged(const Call& call, int info, int64_t item) {
  if (info != 0) fail(ErrorKind::kRuntime, call.op.name, "it did not converge for matrix ", item, " of x");
}

template <class T>
void fill_with_identities(const Tensor& x) {
  fill(x, 0);
  const int64_t n = x.dim(-1);
  for (int64_t row = 0; row * n < x.numel(); ++row) elements<T>(x)[row * n + row % n] = 1;
}

template <class T>
struct Qr {
  static void run(const Call& call, Outputs outputs) {
    const Tensor &a = row_major(call.input()), &r = outputs.back();
    const bool has_q = vectors_of(call) != Vectors::kNone;
    if (a.numel() == 0) {
      if (has_q) fill_with_identities<T>(outputs[0]);
      return;
    }
    const int64_t rows = a.dim(-2), columns = a.dim(-1), inner = r.dim(-2), reflectors = std::min(rows, columns);
    for_matrices(matrix_count(a), rows * columns * inner, [&](int64_t begin, int64_t end) {
      const Buffer<T> memory(rows * std::max(columns, inner)), tau(reflectors);
      Buffer<T> factor_work, q_work;
      T* m = memory.data();
      int info = 0;
      for (int64_t i = begin; i < end; ++i) {
        transpose_into(elements<T>(a) + i * rows * columns, rows, columns, m, rows);
        with_workspace(factor_work, [&](T* work, int64_t size) {
          kGeqrf.call<T>(rows, columns, m, rows, tau.data(), work, size, &info);
        });
        T* to = elements<T>(r) + i * inner * columns;
        for (int64_t row = 0; row < inner; ++row) {
          for (int64_t column = 0; column < columns; ++column) *to++ = column < row ? T() : m[column * rows + row];
        }
        if (!has_q) continue;
        with_workspace(q_work, [&](T* work, int64_t size) {
          kOrgqr.call<T>(rows, inner, reflectors, m, rows, tau.data(), work, size, &info);
        });
        transpose_into(m, inner, rows, elements<T>(outputs[0]) + i * rows * inner, inner);
      }
    });
  }
};

template <class T>
struct Svd {
  using Real = RealOf<T>;

  static void run(const Call& call, Outputs outputs) {
    const Tensor a = row_major(call.input());
    const bool has_vectors = vectors_of(call) != Vectors::kNone;
    if (a.numel() == 0) {
      for (size_t i = 0; has_vectors && i < outputs.size(); i += 2) fill_with_identities<T>(outputs[i]);
      return;
    }
    const int64_t rows = a.dim(-2), columns = a.dim(-1), k = std::min(rows, columns), count = matrix_count(a);
    const int64_t u_columns = has_vectors ? outputs[0].dim(-1) : 1, v_rows = has_vectors ? outputs[2].dim(-2) : 1;
    const char job = "NSA"[static_cast<int>(vectors_of(call))];
    for_matrices(count, kIterations * rows * columns * k, [&](int64_t begin, int64_t end) {
      const Buffer<T> m(rows * columns), u(rows * u_columns), v(v_rows * columns);
      const Buffer<int> integers(8 * k);
      const Buffer<Real> reals(kIsComplex<T> ? k * (has_vectors ? 5 * k + 2 * std::max(rows, columns) + 7 : 7) : 0);
      Buffer<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        const T* matrix = elements<T>(a) + i * rows * columns;
        if (!is_finite(matrix, rows * columns)) {
          fill_with_nan(outputs, i, count);
          continue;
        }
        Real* values = elements<Real>(outputs[has_vectors ? 1 : 0]) + i * k;
        T* u_result = has_vectors ? elements<T>(outputs[0]) + i * rows * u_columns : nullptr;
        T* v_result = has_vectors ? elements<T>(outputs[2]) + i * v_rows * columns : nullptr;
        if constexpr (!kIsComplex<T>) {
          const bool suits =
              (has_vectors || std::is_same_v<T, float>)&&k >= kLeastDivided && u_columns <= k && v_rows <= k;
          if (suits && svd_by_gram(matrix, rows, columns, u_result, values, v_result)) continue;
        }
        transpose_into(matrix, rows, columns, m.data(), rows);
        int info = 0;
        with_workspace(workspace, [&](T* work, int64_t size) {
          const auto call_with = [&](auto... last) {
            kGesdd.call<T>(job, rows, columns, m.data(), rows, values, u.data(), rows, v.data(), v_rows, work, size,
                           last..., integers.data(), &info);
          };
          kIsComplex<T> ? call_with(reals.data()) : call_with();
        });
        check_converged(call, info, i);
        if (!has_vectors) continue;
        transpose_into(u.data(), u_columns, rows, u_result, u_columns);
        transpose_into(v.data(), columns, v_rows, v_result, columns);
      }
    });
  }
};

template <class T>
struct Eigh {
  using Real = RealOf<T>;

  static void run(const Call& call, Outputs outputs) {
    const Tensor a = row_major(call.input());
    if (a.numel() == 0) return;
    const bool has_vectors = vectors_of(call) != Vectors::kNone, upper = call.attrs<Factoring>().upper;
    const int64_t n = a.dim(-1), count = matrix_count(a);
    for_matrices(count, kIterations * n * n * n, [&](int64_t begin, int64_t end) {
      const Buffer<T> m(n * n);
      const Buffer<int> integers(5 * n + 3);
      const Buffer<Real> reals(kIsComplex<T> ? (has_vectors ? 2 * n * n + 5 * n + 1 : n) : 0);
      Buffer<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        const T* matrix = elements<T>(a) + i * n * n;
        if (!is_finite_triangle(matrix, n, upper)) {
          fill_with_nan(outputs, i, count);
          continue;
        }
        Real* values = elements<Real>(outputs[0]) + i * n;
        if constexpr (!kIsComplex<T>) {
          if (n >= kLeastDivided && upper) transpose_into(matrix, n, n, m.data(), n);
          if (n >= kLeastDivided &&
              symmetric_eigen(upper ? m.data() : matrix, n, values, has_vectors ? m.data() : nullptr)) {
            if (has_vectors) transpose_shared(m.data(), n, n, elements<T>(outputs[1]) + i * n * n);
            continue;
          }
        }
        transpose_into(matrix, n, n, m.data(), n);
        int info = 0;
        with_workspace(workspace, [&](T* work, int64_t size) {
          const auto call_with = [&](auto... last) {
            kSyevd.call<T>(has_vectors ? 'V' : 'N', upper ? 'U' : 'L', n, m.data(), n, values, work, size, last...,
                           integers.data(), 5 * n + 3, &info);
          };
          kIsComplex<T> ? call_with(reals.data(), reals.size()) : call_with();
        });
        check_converged(call, info, i);
        if (has_vectors) transpose_into(m.data(), n, n, elements<T>(outputs[1]) + i * n * n, n);
      }
    });
  }
};

template <class T>
struct Eig {
  using Real = RealOf<T>;
  using Complex = std::complex<Real>;

  // The vectors of a conjugate pair come as their real part and then their imaginary part.
  static void join_pairs(const Real* packed, const Real* imaginary, int64_t n, Complex* vectors) {
    for (int64_t j = 0; j < n; ++j) {
      const Real* real = packed + (imaginary[j] < 0 ? j - 1 : j) * n;
      for (int64_t i = 0; i < n; ++i) {
        vectors[i * n + j] = {real[i], imaginary[j] == 0 ? 0 : std::copysign(Real(1), imaginary[j]) * real[n + i]};
      }
    }
  }

  static void run(const Call& call, Outputs outputs) {
    const Tensor a = row_major(call.input());
    if (a.numel() == 0) return;
    const bool has_vectors = vectors_of(call) != Vectors::kNone;
    const int64_t n = a.dim(-1), count = matrix_count(a);
    for_matrices(count, kIterations * n * n * n, [&](int64_t begin, int64_t end) {
      const Buffer<T> m(n * n), v(has_vectors ? n * n : 1);
      const Buffer<Real> reals(2 * n);
      Buffer<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        if (!is_finite(elements<T>(a) + i * n * n, n * n)) {
          fill_with_nan(outputs, i, count);
          continue;
        }
        // Values alone come in the transpose's order, as in Paddle.
        if (has_vectors) {
          transpose_into(elements<T>(a) + i * n * n, n, n, m.data(), n);
        } else {
          std::copy_n(elements<T>(a) + i * n * n, n * n, m.data());
        }
        Complex* values = elements<Complex>(outputs[0]) + i * n;
        Real* parts = reals.data();
        const char job = has_vectors ? 'V' : 'N';
        int info = 0;
        with_workspace(workspace, [&](T* work, int64_t size) {
          if constexpr (kIsComplex<T>) {
            kGeev.call<T>('N', job, n, m.data(), n, values, v.data(), 1, v.data(), n, work, size, parts, &info);
          } else {
            kGeev.call<T>('N', job, n, m.data(), n, parts, parts + n, v.data(), 1, v.data(), n, work, size, &info);
          }
        });
        check_converged(call, info, i);
        if constexpr (kIsComplex<T>) {
          if (has_vectors) transpose_into(v.data(), n, n, elements<T>(outputs[1]) + i * n * n, n);
        } else {
          for (int64_t j = 0; j < n; ++j) values[j] = {parts[j], parts[n + j]};
          if (has_vectors) join_pairs(v.data(), parts + n, n, elements<Complex>(outputs[1]) + i * n * n);
        }
      }
    });
  }
};

constexpr Kernel kKernels[] = {
    {&kQr, run_for_dtype<Qr>},
    {&kSvd, run_for_dtype<Svd>},
    {&kEigh, run_for_dtype<Eigh>},
    {&kEig, run_for_dtype<Eig>},
};

}  // namespace

Kernels decomposition_kernels() { return kKernels; }

}  // namespace sampan::cpu
