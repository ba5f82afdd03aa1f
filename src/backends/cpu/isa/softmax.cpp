#include "backends/cpu/isa/softmax.h"

#include <algorithm>

#include "backends/cpu/isa/lines.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

template <typename Line>
void softmax_along(Line line, float factor, const float* x, float* y) {
  const Vec most = max_along(line, x);
  const Vec share = factor / sum_along(line, [=](int64_t at, auto lanes) {
                      const Vec power = exp_bounded(lanes.read(x + at) - most);
                      lanes.write(y + at, power);
                      return power;
                    });
  for_each_along(line, [=](int64_t at, auto lanes) { lanes.write(y + at, lanes.read(y + at) * share); });
}

template <typename Line>
void softmax_grad_along(Line line, float factor, const float* y, const float* y_grad, float* x_grad) {
  const Vec mean =
      sum_along(line, [=](int64_t at, auto lanes) { return lanes.read(y + at) * lanes.read(y_grad + at); });
  for_each_along(line, [=](int64_t at, auto lanes) {
    lanes.write(x_grad + at, (lanes.read(y_grad + at) - mean) * lanes.read(y + at) * factor);
  });
}

template <typename Line>
SAMPAN_INLINE Vec log_sum_exp(Line line, const float* x, Vec shift) {
  return log(sum_along(line, [=](int64_t at, auto lanes) { return exp_bounded(lanes.read(x + at) - shift); }));
}

template <typename Line>
void log_softmax_along(Line line, const float* x, float* y) {
  const Vec most = max_along(line, x);
  const Vec log_total = log_sum_exp(line, x, most);
  for_each_along(line, [=](int64_t at, auto lanes) { lanes.write(y + at, lanes.read(x + at) - most - log_total); });
}

template <typename Line>
void log_softmax_grad_along(Line line, const float* y, const float* y_grad, float* x_grad) {
  const Vec total = sum_along(line, [=](int64_t at, auto lanes) { return lanes.read(y_grad + at); });
  for_each_along(line, [=](int64_t at, auto lanes) {
    lanes.write(x_grad + at, lanes.read(y_grad + at) - exp_bounded(lanes.read(y + at)) * total);
  });
}

/// Calls body(line, offset) on the thread pool until the array is covered.
template <typename Body>
void for_each_line(AxisSplit split, Body body) {
  const int64_t across = (split.inner + kLanes - 1) / kLanes;
  const int64_t grain = line_grain(split.inner == 1 ? split.size : split.size * kLanes);
  parallel_for(split.outer * across, grain, [&](int64_t begin, int64_t end) {
    if (split.inner == 1) {
      for (int64_t row = begin; row < end; ++row) body(RowLine{split.size}, row * split.size);
      return;
    }
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % across * kLanes;
      const int64_t offset = task / across * split.size * split.inner + column;
      if (column + kLanes <= split.inner) {
        body(ColumnLines<AllLanes>{split.size, split.inner, {}}, offset);
      } else {
        body(ColumnLines<FirstLanes>{split.size, split.inner, {split.inner - column}}, offset);
      }
    }
  });
}

}  // namespace

void softmax_row(int64_t size, float factor, const float* x, float* y) { softmax_along(RowLine{size}, factor, x, y); }

void softmax_row_grad(int64_t size, float factor, const float* y, const float* y_grad, float* x_grad) {
  softmax_grad_along(RowLine{size}, factor, y, y_grad, x_grad);
}

void softmax(AxisSplit split, bool logarithm, const float* x, float* y) {
  for_each_line(split, [=](auto line, int64_t at) {
    if (logarithm) {
      log_softmax_along(line, x + at, y + at);
    } else {
      softmax_along(line, 1.0f, x + at, y + at);
    }
  });
}

void softmax_grad(AxisSplit split, bool logarithm, const float* y, const float* y_grad, float* x_grad) {
  for_each_line(split, [=](auto line, int64_t at) {
    if (logarithm) {
      log_softmax_grad_along(line, y + at, y_grad + at, x_grad + at);
    } else {
      softmax_grad_along(line, 1.0f, y + at, y_grad + at, x_grad + at);
    }
  });
}

void cross_entropy(const ClassScores& scores, float* losses) {
  const RowLine line{scores.classes};
  parallel_for(scores.rows, line_grain(line.size), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      losses[row] = 0;
      if (scores.labels[row] == scores.ignored) continue;
      const float* logits = scores.logits + row * line.size;
      const Vec most = max_along(line, logits);
      losses[row] = log_sum_exp(line, logits, most)[0] + (most[0] - logits[scores.labels[row]]);
    }
  });
}

void cross_entropy_grad(const ClassScores& scores, const float* losses_grad, float* logits_grad) {
  parallel_for(scores.rows, line_grain(scores.classes), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float* grad = logits_grad + row * scores.classes;
      if (scores.labels[row] == scores.ignored) {
        std::fill_n(grad, scores.classes, 0.0f);
      } else {
        softmax_row(scores.classes, losses_grad[row], scores.logits + row * scores.classes, grad);
        grad[scores.labels[row]] -= losses_grad[row];
      }
    }
  });
}

}  // namespace sampan::cpu::isa
