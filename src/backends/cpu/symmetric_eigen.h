// Real symmetric eigenvalue problems, on the thread pool: LAPACK's own drivers would use one thread.
#pragma once

#include <cstdint>

namespace sampan::cpu {

// Reads the finite lower triangle of the row-major `a`. Gives rising values and, unless that is null, one vector after
// another in `vectors`, which may be `a`. False if it did not converge. For float and double.
template <class T>
bool symmetric_eigen(const T* a, int64_t n, T* values, T* vectors);

// The thin SVD of a finite row-major matrix, from the eigenvectors of its Gram matrix in float64. Squaring costs no
// digit that float32 has, and float64 gets them back from a correction. False if the matrix's condition does not allow
// that. For float, `u` and `vh` may both be null.
template <class T>
bool svd_by_gram(const T* a, int64_t rows, int64_t columns, T* u, T* values, T* vh);

}  // namespace sampan::cpu
