#pragma once

#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/isa/window.h"
#include "core/allocator.h"
#include "core/narrow_float.h"

// NOTE [bfloat16 products]
// The CPU's bfloat16 instruction multiplies two pairs of numbers and adds both products to a float32. Two neighbours
// along the depth fill one 32-bit word, so a bfloat16 product is a float32 Gemm of half the depth with another
// multiply-add. It shares the packing, the blocking and the threads.
namespace sampan::cpu {

// kFloats if bfloat16 is to be widened instead. SAMPAN_CPU_BF16 may be "off", or "emulated" for tests.
Terms bfloat16_terms();

// A matrix [depth, columns] with any strides, as words of [(depth + 1) / 2, columns]. It is copied unless it is that.
class PairedRows {
 public:
  PairedRows(const BFloat16* data, int64_t depth, int64_t columns, int64_t depth_stride, int64_t column_stride);

  MatrixView view() const { return view_; }
  int64_t depth() const { return depth_; }

 private:
  Scratch copy_;
  MatrixView view_;
  int64_t depth_;
};

// The input gradient at strides of 1, as a convolution of the output gradient with mirrored filters.
Window reversed(Window window);

// Whether the three functions below should take a convolution of bfloat16 tensors. Their results are float32.
bool convolves_in_pairs(const Window& window);
void paired_forward(const Window& window, const BFloat16* x, const BFloat16* weight, const float* bias, float* y);
// Only for strides of 1.
void paired_input_grad(const Window& window, const BFloat16* y, const BFloat16* weight, const float* bias, float* x);
void paired_weight_grad(const Window& window, const BFloat16* x, const BFloat16* y, float* weight);

}  // namespace sampan::cpu
