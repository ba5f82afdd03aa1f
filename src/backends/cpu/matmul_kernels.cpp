#include <algorithm>
#include <utility>

#include "backends/cpu/bfloat16.h"
#include "backends/cpu/blas.h"
#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"
#include "graph/layout.h"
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

bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

// Our own loops take any strides.
Tensor working_copy(const Tensor& x) {
  return x.dtype() == DType::kFloat32 || is_half(x.dtype()) ? x : row_major(x, working_dtype(x.dtype()));
}

// Half-precision terms [depth, columns] as float32, copied along whichever axis is dense.
class WidenedMatrix {
 public:
  WidenedMatrix(DType dtype, const std::byte* data, int64_t depth, int64_t columns, int64_t depth_stride,
                int64_t column_stride)
      : copy_(static_cast<size_t>(depth * columns) * sizeof(float)) {
    const bool transposed = column_stride != 1 || (columns == 1 && depth_stride == 1);
    if (transposed) {
      std::swap(depth, columns);
      std::swap(depth_stride, column_stride);
    }
    const auto widen = isa_kernels().matrix->widen;
    const auto* bits = reinterpret_cast<const uint16_t*>(data);
    parallel_for(depth, 1 + (1 << 16) / columns, [&](int64_t begin, int64_t end) {
      widen({bits + begin * depth_stride, dtype == DType::kBFloat16, end - begin, columns, depth_stride, column_stride},
            copy_.as<float>() + begin * columns);
    });
    view_ = {copy_.as<float>(), columns, 1};
    if (transposed) view_ = view_.transposed();
  }

  MatrixView view() const { return view_; }

 private:
  Scratch copy_;
  MatrixView view_;
};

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
  static constexpr int64_t kThin = 8;
  static constexpr int64_t kFewRows = 48;
  static constexpr int64_t kCachedTerms = 1 << 16;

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

  void multiply_halves(const std::byte* a, const std::byte* b, const float* bias, float* c,
                       void (*gemm)(const Gemm&)) const {
    const DType dtype = a_.tensor.dtype();
    const int64_t rows = a_.rows, columns = b_.columns, depth = a_.columns;
    if (dtype == DType::kBFloat16 && bfloat16_terms() != Terms::kFloats && std::min(rows, columns) >= kThin) {
      const PairedRows left(reinterpret_cast<const BFloat16*>(a), depth, rows, a_.column_stride, a_.row_stride);
      const PairedRows right(reinterpret_cast<const BFloat16*>(b), depth, columns, b_.row_stride, b_.column_stride);
      gemm({rows, columns, left.depth(), left.view().transposed(), right.view(), c, columns, bias, false,
            bfloat16_terms()});
      return;
    }
    const WidenedMatrix left(dtype, a, depth, rows, a_.column_stride, a_.row_stride);
    const MatrixView wide_a = left.view().transposed();
    if (rows > kFewRows || depth * columns <= kCachedTerms) {
      const WidenedMatrix right(dtype, b, depth, columns, b_.row_stride, b_.column_stride);
      gemm({rows, columns, depth, wide_a, right.view(), c, columns, bias});
      return;
    }
    // Few rows use each term of b, so b is widened in pieces that stay in the cache, and read in its own order.
    const int64_t width = b_.column_stride == 1 ? std::min<int64_t>(columns, 1024) : 64;
    const int64_t layer = kCachedTerms / width;
    parallel_for((columns + 63) / 64, 1 + kCachedTerms / 64 / depth, [&](int64_t begin, int64_t end) {
      const int64_t last = std::min(columns, end * 64);
      for (int64_t j = begin * 64; j < last; j += width) {
        for (int64_t k = 0; k < depth; k += layer) {
          const int64_t count = std::min(width, last - j), terms = std::min(layer, depth - k);
          const std::byte* piece = b + (k * b_.row_stride + j * b_.column_stride) * item_size(dtype);
          const WidenedMatrix right(dtype, piece, terms, count, b_.row_stride, b_.column_stride);
          isa_kernels().matrix->gemm_serial({rows, count, terms, wide_a.from(0, k), right.view(), c + j, columns,
                                             k == 0 && bias != nullptr ? bias + j : nullptr, k > 0});
        }
      }
    });
  }

  void run_one(int64_t index, const float* bias, std::byte* result, void (*gemm)(const Gemm&)) const {
    const DType dtype = a_.tensor.dtype();
    const std::byte* a = a_.matrix(batch_, index);
    const std::byte* b = b_.matrix(batch_, index);
    std::byte* c = result + index * a_.rows * b_.columns * item_size(dtype);
    if (is_half(dtype)) {
      const Shape count{a_.rows * b_.columns};
      const Tensor wide = make_tensor({count, DType::kFloat32}, host_device());
      multiply_halves(a, b, bias, allocate<float>(wide), gemm);
      copy(wide, over_host_memory(c, {count, dtype}, {1}));
    } else if (dtype == DType::kFloat32) {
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
  if (result.dtype() == working_dtype(result.dtype()) || is_half(result.dtype())) {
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
