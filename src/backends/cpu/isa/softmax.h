#pragma once

#include "backends/cpu/isa/matrix_table.h"

namespace sampan::cpu::isa {

/// These two run on the calling thread, may write over their last input, and multiply their result by `factor`.
void softmax_row(int64_t size, float factor, const float* x, float* y);
void softmax_row_grad(int64_t size, float factor, const float* y, const float* y_grad, float* x_grad);

void softmax(AxisSplit split, bool logarithm, const float* x, float* y);
void softmax_grad(AxisSplit split, bool logarithm, const float* y, const float* y_grad, float* x_grad);
void cross_entropy(const ClassScores& scores, float* losses);
void cross_entropy_grad(const ClassScores& scores, const float* losses_grad, float* logits_grad);

}  // namespace sampan::cpu::isa
