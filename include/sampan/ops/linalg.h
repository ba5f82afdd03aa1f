#pragma once

#include "sampan/tensor.h"

// The last two axes hold matrices, and the others broadcast. A decomposition of a matrix that is not finite is NaN.
namespace sampan {

// A singular matrix is an error, or else gives infinities and NaN.
enum class Singular { kRefuse, kAllow };

Tensor solve(const Tensor& a, const Tensor& b, Singular singular = Singular::kRefuse);
Tensor inverse(const Tensor& a, Singular singular = Singular::kRefuse);

struct Triangle {
  bool upper = true;
  // Solves with the transpose, which is not conjugated.
  bool transpose = false;
  // The diagonal is taken to be ones.
  bool unit = false;
};
Tensor triangular_solve(const Tensor& a, const Tensor& b, const Triangle& triangle);
// Solves with the matrix that has this Cholesky factor.
Tensor cholesky_solve(const Tensor& factor, const Tensor& b, bool upper);

Tensor det(const Tensor& a);
// The signs, stacked on the logarithms of the magnitudes.
Tensor slogdet(const Tensor& a);
// Singular values of at most `rcond` times the largest count as zero.
Tensor pinv(const Tensor& a, const Tensor& rcond, bool hermitian = false);

// Reads the triangle that it gives.
Tensor cholesky(const Tensor& a, bool upper = false);
// Both triangles in one matrix, the int32 row swaps, and the first zero pivot or 0. The last two count from 1.
Tensors lu(const Tensor& a, bool pivot = true);
// The row of the matrix that those swaps bring to each position.
Tensor pivot_order(const Tensor& pivots, Size rows);
// P, L and U, whose product is the matrix.
Tensors lu_unpack(const Tensor& packed, const Tensor& pivots);

// How much of the unitary factors to compute. With `kNone` they are left out of the results.
enum class Vectors { kNone, kThin, kFull };
// Q and R.
Tensors qr(const Tensor& a, Vectors vectors);
// U, the values in falling order, and the adjoint of V.
Tensors svd(const Tensor& a, Vectors vectors);
// The values, and then the vectors as columns. `eigh` reads one triangle, and its values rise.
Tensors eigh(const Tensor& a, bool upper, bool vectors);
Tensors eig(const Tensor& a, bool vectors);

}  // namespace sampan
