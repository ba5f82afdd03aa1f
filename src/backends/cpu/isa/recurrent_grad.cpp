#include <algorithm>

#include "backends/cpu/isa/lanes.h"
#include "backends/cpu/isa/recurrent_step.h"
#include "backends/cpu/isa/vector_math.h"
#include "core/allocator.h"

namespace sampan::cpu::isa {
namespace {

using Kind = RecurrentCell::Kind;

// The derivatives of the two functions, from their results.
SAMPAN_INLINE Vec sigmoid_slope(Vec y) { return y * (1.0f - y); }
SAMPAN_INLINE Vec tanh_slope(Vec y) { return 1.0f - y * y; }

// The sequences that have reached a step are the first rows of the working matrices.
class BackStepper {
 public:
  explicit BackStepper(const RecurrentGradRun& run)
      : run_(run),
        units_(run.units),
        width_(run.cell.gate_count() * units_),
        stride_(spread_stride(units_)),
        products_stride_(spread_stride(width_)),
        scratch_(static_cast<size_t>(run.count * (stride_ + products_stride_) + units_) * sizeof(float)),
        hidden_(scratch_.as<float>()),
        products_(hidden_ + run.count * stride_),
        zeros_(products_ + run.count * products_stride_) {
    std::fill_n(zeros_, units_, 0.0f);
  }

  void run() {
    const Kind kind = run_.cell.kind;
    for (int64_t i = 0; i < run_.count; ++i) std::copy_n(run_.hidden_grad + state(i), units_, hidden_ + i * stride_);
    int64_t active = 0;
    for (time_ = run_.sequences[0].length - 1; time_ >= 0; --time_) {
      while (active < run_.count && run_.sequences[active].length > time_) ++active;
      for (int64_t i = 0; i < active; ++i) {
        if (kind == Kind::kLstm) {
          undo_lstm(row_of(i));
        } else if (kind == Kind::kGru) {
          undo_gru(row_of(i));
        } else {
          undo_simple(row_of(i));
        }
      }
      multiply_step({.rows = active,
                     .columns = units_,
                     .depth = width_,
                     .a = {products_, products_stride_},
                     .b = {run_.packed_weight},
                     .c = hidden_,
                     .c_stride = stride_,
                     .accumulate = kind == Kind::kGru},
                    time_);
    }
    for (int64_t i = 0; i < run_.count; ++i) std::copy_n(hidden_ + i * stride_, units_, run_.hidden_grad + state(i));
  }

 private:
  // What one sequence reads and writes in a step.
  struct Row {
    const float* record;
    const float* step;
    const float* step_grad;
    // The cell, or a GRU's hidden state, of the step before.
    const float* before;
    float* hidden_grad;
    float* cell_grad;
    float* sum_grads;
    float* product_grads;
    // A copy of those, beside the other sequences'.
    float* working;

    template <class Lanes>
    SAMPAN_INLINE Vec output_grad(int64_t at, Lanes lanes) const {
      return lanes.read(hidden_grad + at) + lanes.read(step_grad + at);
    }
    template <class Lanes>
    SAMPAN_INLINE void write(int64_t at, Lanes lanes, Vec grad) const {
      lanes.write(product_grads + at, grad);
      lanes.write(working + at, grad);
    }
  };

  int64_t state(int64_t i) const { return run_.sequences[i].index * units_; }

  const float* state_before(int64_t i) const {
    if (time_ == 0) return run_.first_state != nullptr ? run_.first_state + state(i) : zeros_;
    const int64_t number = run_.sequences[i].row(time_ - 1);
    if (run_.cell.kind == Kind::kLstm) return run_.record + number * (width_ + units_) + width_;
    return run_.hidden_steps + number * run_.steps_stride;
  }

  Row row_of(int64_t i) const {
    const int64_t number = run_.sequences[i].row(time_);
    return {.record = run_.record + number * (width_ + units_),
            .step = run_.hidden_steps + number * run_.steps_stride,
            .step_grad = run_.steps_grad != nullptr ? run_.steps_grad + number * run_.steps_stride : zeros_,
            .before = state_before(i),
            .hidden_grad = hidden_ + i * stride_,
            .cell_grad = run_.cell_grad + state(i),
            .sum_grads = run_.sum_grads + number * width_,
            .product_grads = run_.product_grads + number * width_,
            .working = products_ + i * products_stride_};
  }

  void undo_simple(const Row row) const {
    const bool is_relu = run_.cell.candidate == GateFunction::kRelu;
    for_each_lanes(units_, [&](int64_t at, auto lanes) {
      const Vec grad = row.output_grad(at, lanes), y = lanes.read(row.step + at);
      row.write(at, lanes, is_relu ? (y > 0.0f ? grad : Vec{}) : grad * tanh_slope(y));
    });
  }

  void undo_lstm(const Row row) const {
    const int64_t units = units_;
    for_each_lanes(units, [&](int64_t at, auto lanes) {
      const auto recorded = [&](int part) { return lanes.read(row.record + part * units + at); };
      const Vec input = recorded(0), forget = recorded(1), candidate = recorded(2), output = recorded(3);
      const Vec shown = tanh(recorded(4)), grad = row.output_grad(at, lanes);
      const Vec cell_grad = fma(grad * output, tanh_slope(shown), lanes.read(row.cell_grad + at));
      row.write(at, lanes, cell_grad * candidate * sigmoid_slope(input));
      row.write(units + at, lanes, cell_grad * lanes.read(row.before + at) * sigmoid_slope(forget));
      row.write(2 * units + at, lanes, cell_grad * input * tanh_slope(candidate));
      row.write(3 * units + at, lanes, grad * shown * sigmoid_slope(output));
      lanes.write(row.cell_grad + at, cell_grad * forget);
    });
  }

  void undo_gru(const Row row) const {
    const int64_t units = units_;
    for_each_lanes(units, [&](int64_t at, auto lanes) {
      const auto recorded = [&](int part) { return lanes.read(row.record + part * units + at); };
      const auto write = [&](int gate, Vec sum_grad, Vec product_grad) {
        lanes.write(row.sum_grads + gate * units + at, sum_grad);
        row.write(gate * units + at, lanes, product_grad);
      };
      const Vec reset = recorded(0), update = recorded(1), candidate = recorded(2), grad = row.output_grad(at, lanes);
      const Vec candidate_grad = grad * (1.0f - update) * tanh_slope(candidate);
      const Vec reset_grad = candidate_grad * recorded(3) * sigmoid_slope(reset);
      const Vec update_grad = grad * (lanes.read(row.before + at) - candidate) * sigmoid_slope(update);
      write(0, reset_grad, reset_grad);
      write(1, update_grad, update_grad);
      write(2, candidate_grad, candidate_grad * reset);
      lanes.write(row.hidden_grad + at, grad * update);
    });
  }

  const RecurrentGradRun& run_;
  int64_t units_;
  int64_t width_;
  int64_t stride_;
  int64_t products_stride_;
  Scratch scratch_;
  // These two hold gradients.
  float* hidden_;
  float* products_;
  float* zeros_;
  int64_t time_ = 0;
};

}  // namespace

void step_back(const RecurrentGradRun& run) { BackStepper(run).run(); }

}  // namespace sampan::cpu::isa
