#include <algorithm>
#include <utility>

#include "backends/cpu/blas.h"
#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"
#include "ops/matmul.h"

namespace sampan::cpu {
namespace {

// One side of a product, as a stack of matrices.
struct Stack {
  Tensor tensor;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  // One for each batch axis of the result, and zero where this side broadcasts.
  Ints batch_strides;

  Stack(Tensor source, bool transposed, int batch_rank) : tensor(std::move(source)), batch_strides(batch_rank) {
    const Ints strides = strides_of(tensor);
    const int rank = tensor.rank();
    columns = tensor.dim(-1);
    column_stride = strides.back();
    rows = rank > 1 ? tensor.dim(-2) : 1;
    row_stride = rank > 1 ? strides[rank - 2] : columns;
    if (transposed) {
      std::swap(rows, columns);
      std::swap(row_stride, column_stride);
    }
    for (int axis = 0; axis < rank - 2; ++axis) {
      if (tensor.dim(axis) != 1) batch_strides[batch_rank - (rank - 2) + axis] = strides[axis];
    }
  }

  const std::byte* matrix(const Ints& batch, int64_t index) const {
    int64_t offset = 0;
    for (int axis = batch.size() - 1; axis >= 0; --axis) {
      offset += index % batch[axis] * batch_strides[axis];
      index /= batch[axis];
    }
    return data_of(tensor) + offset * item_size(tensor.dtype());
  }
};

DType working_dtype(DType dtype) { return is_inexact(dtype) ? widened(dtype) : DType::kInt64; }

// Our float32 loops take any strides.
Tensor working_copy(const Tensor& x) {
  return x.dtype() == DType::kFloat32 ? x : row_major(x, working_dtype(x.dtype()));
}

class Product {
 public:
  Product(const Tensor& x, const Tensor& y, Transposes transposes, const Tensor& result)
      : transposes_{transposes.x, transposes.y || y.rank() == 1},
        batch_(batch_dims(result, std::max({x.rank(), y.rank(), 2}) - 2)),
        a_(working_copy(x), transposes_.x, batch_.size()),
        b_(working_copy(y), transposes_.y, batch_.size()) {
    merge_batch_into_rows();
  }

  void run(const float* bias, std::byte* result) const {
    int64_t count = 1;
    for (const int64_t size : batch_) count *= size;
    if (count < int64_t{4} * thread_count() && count % thread_count() != 0) {
      for (int64_t index = 0; index < count; ++index) run_one(index, bias, result, isa_kernels().matrix->gemm);
      return;
    }
    constexpr int64_t kWorkPerThread = int64_t{1} << 16;
    const int64_t grain = kWorkPerThread / (a_.rows * b_.columns) / (a_.columns + 8) + 1;
    parallel_for(count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) run_one(index, bias, result, isa_kernels().matrix->gemm_serial);
    });
  }

 private:
  static Ints batch_dims(const Tensor& result, int rank) {
    Ints dims = result.dims();
    dims.resize(rank);
    return dims;
  }

  // Matrices that follow one another in a, and meet the same b, are one taller matrix.
  void merge_batch_into_rows() {
    while (!batch_.empty() && !transposes_.x) {
      const int axis = batch_.size() - 1;
      if (batch_[axis] != 1) {
        const int64_t step = a_.batch_strides[axis];
        if (b_.batch_strides[axis] != 0 || (a_.rows != 1 && step != a_.rows * a_.row_stride)) return;
        if (a_.rows == 1) a_.row_stride = step;
        a_.rows *= batch_[axis];
      }
      batch_.pop_back();
    }
  }

  static MatrixView view(const Stack& side, const std::byte* data) {
    return {reinterpret_cast<const float*>(data), side.row_stride, side.column_stride};
  }

  static DenseProduct::Factor factor(const Stack& side, const std::byte* data, bool transposed) {
    return {data, transposed ? side.rows : side.columns, transposed};
  }

  void run_one(int64_t index, const float* bias, std::byte* result, void (*gemm)(const Gemm&)) const {
    const DType dtype = a_.tensor.dtype();
    const std::byte* a = a_.matrix(batch_, index);
    const std::byte* b = b_.matrix(batch_, index);
    std::byte* c = result + index * a_.rows * b_.columns * item_size(dtype);
    if (dtype == DType::kFloat32) {
      gemm({a_.rows, b_.columns, a_.columns, view(a_, a), view(b_, b), reinterpret_cast<float*>(c), b_.columns, bias});
    } else {
      multiply({dtype, a_.rows, b_.columns, a_.columns, factor(a_, a, transposes_.x), factor(b_, b, transposes_.y), c});
    }
  }

  Transposes transposes_;
  Ints batch_;
  Stack a_;
  Stack b_;
};

void run_product(const Call& call, Transposes transposes, const float* bias, const Tensor& result) {
  std::byte* data = allocate(result);
  if (result.numel() == 0) return;
  if (call.input().numel() == 0) {
    fill(result, 0);
    return;
  }
  const Product product(call.input(0), call.input(1), transposes, result);
  if (result.dtype() == working_dtype(result.dtype())) {
    product.run(bias, data);
  } else {
    const Tensor wide = make_tensor({result.shape(), working_dtype(result.dtype())}, result.device());
    product.run(bias, allocate(wide));
    copy(wide, result);
  }
}

void run_matmul(const Call& call, Outputs outputs) { run_product(call, call.attrs<Transposes>(), nullptr, outputs[0]); }

bool accepts_linear(const Call& call) {
  return widened(call.input().dtype()) == DType::kFloat32 && element_count(call.input().shape()) != 0;
}

void run_linear(const Call& call, Outputs outputs) {
  const Tensor bias = row_major(call.input(2), DType::kFloat32);
  run_product(call, {}, data_of<float>(bias), outputs[0]);
}

}  // namespace

Kernels matmul_kernels() {
  static constexpr Kernel kKernels[] = {{&kMatmul, run_matmul}, {&kLinear, run_linear, accepts_linear}};
  return kKernels;
}

}  // namespace sampan::cpu
