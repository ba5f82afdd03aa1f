// Real symmetric eigenvalue problems, on the thread pool: LAPACK's own drivers would use one thread.
#pragma once

#include <cstdint>

namespace sampan::cpu {

// Reads the finite lower triangle of the row-major `a`. Gives rising values and, unless that is null, one vector after
// another in `vectors`, which may be `a`. False if it did not converge. For float and double.
template <class T>
bool symmetric_eigen(const T* a, int64_t n, T* values, T* vectors);

// The thin SVD of a finite row-major matrix, from the eigenvalues of its Gram matrix in float64, where squaring costs
// no digit that float32 has. False if the matrix is singular to that precision. `u` and `vh` may both be null.
bool svd_by_gram(const float* a, int64_t rows, int64_t columns, float* u, float* values, float* vh);

}  // namespace sampan::cpu
