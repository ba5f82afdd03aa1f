#include <algorithm>

#include "backends/cpu/isa/ctc.h"
#include "backends/cpu/isa/lanes.h"
#include "backends/cpu/isa/recurrent_step.h"
#include "backends/cpu/isa/vector_math.h"
#include "core/allocator.h"
#include "core/thread_pool.h"
#include "core/training.h"

namespace sampan::cpu::isa {
namespace {

using Kind = RecurrentCell::Kind;

// Products that a thread must have of one step, to be worth waking.
constexpr int64_t kThreadWork = 1 << 16;

// The weight is packed with its gates in the standard order, as one matrix for those that multiply the hidden state and
// one for a candidate that waits for its reset gate.
int64_t first_gates(const RecurrentCell& cell) { return cell.kind == Kind::kGruResetFirst ? 2 : cell.gate_count(); }
int64_t panel_floats(int64_t units, int64_t gates) { return units * round_up(gates * units, kTileCols); }

int64_t packed_size(const RecurrentCell& cell, int64_t units) {
  return panel_floats(units, first_gates(cell)) + panel_floats(units, cell.gate_count() - first_gates(cell));
}

void pack(const RecurrentCell& cell, int64_t units, const float* weight, float* packed) {
  const int64_t width = cell.gate_count() * units, first = first_gates(cell) * units;
  const Scratch scratch(static_cast<size_t>(units * width) * sizeof(float));
  auto* ordered = scratch.as<float>();
  for (int64_t row = 0; row < units; ++row) {
    for (int gate = 0; gate < cell.gate_count(); ++gate) {
      const float* from = weight + row * width + cell.order[static_cast<size_t>(gate)] * units;
      std::copy_n(from, units, ordered + row * width + gate * units);
    }
  }
  pack_panels({ordered, width}, units, first, packed);
  if (first < width) pack_panels({ordered + first, width}, units, units, packed + panel_floats(units, 2));
}

void pack_matrix(MatrixView matrix, int64_t depth, int64_t columns, float* packed) {
  parallel_for(
      ceil_div(columns, kTileCols), ceil_div(kThreadWork / 4, depth * kTileCols), [&](int64_t begin, int64_t end) {
        const int64_t first = begin * kTileCols;
        pack_panels(matrix.from(0, first), depth, std::min(columns, end * kTileCols) - first, packed + first * depth);
      });
}

SAMPAN_INLINE Vec activated(GateFunction function, Vec x) {
  if (function == GateFunction::kSigmoid) return sigmoid(x);
  if (function == GateFunction::kTanh) return tanh(x);
  return function == GateFunction::kRelu ? max(Vec{}, x) : x;
}

// The sequences that still run are the first rows of the working matrices.
class Stepper {
 public:
  explicit Stepper(const RecurrentRun& run)
      : run_(run),
        units_(run.units),
        stride_(spread_stride(units_)),
        sums_stride_(spread_stride(run.cell.gate_count() * units_)),
        scratch_(static_cast<size_t>(run.count * (2 * stride_ + sums_stride_)) * sizeof(float)),
        hidden_(scratch_.as<float>()),
        resets_(hidden_ + run.count * stride_),
        sums_(resets_ + run.count * stride_) {}

  void run() {
    for (int64_t i = 0; i < run_.count; ++i) std::copy_n(state_of(run_.hidden, i), units_, hidden_ + i * stride_);
    active_ = run_.count;
    for (time_ = 0; time_ < run_.sequences[0].length; ++time_) {
      while (run_.sequences[active_ - 1].length <= time_) --active_;
      step();
    }
    for (int64_t i = 0; i < run_.count; ++i) std::copy_n(hidden_ + i * stride_, units_, state_of(run_.hidden, i));
  }

 private:
  // What one sequence reads and writes in a step.
  struct Row {
    const float* x[4];
    const float* products;
    float* hidden;
    float* step;
    float* record;
  };

  float* state_of(float* states, int64_t i) const { return states + run_.sequences[i].index * units_; }

  Row row_of(int64_t i) const {
    const int64_t number = run_.sequences[i].row(time_);
    Row row{{},
            sums_ + i * sums_stride_,
            hidden_ + i * stride_,
            run_.hidden_steps + number * run_.steps_stride,
            run_.record != nullptr ? run_.record + number * run_.x_stride : nullptr};
    for (int gate = 0; gate < run_.cell.gate_count(); ++gate) {
      row.x[gate] = run_.x + number * run_.x_stride + run_.cell.order[static_cast<size_t>(gate)] * units_;
    }
    return row;
  }

  template <class Lanes>
  SAMPAN_INLINE Vec sum(const Row& row, int gate, int64_t at, Lanes lanes) const {
    return lanes.read(row.x[gate] + at) + lanes.read(row.products + gate * units_ + at);
  }

  template <class Lanes>
  SAMPAN_INLINE static void write(const Row& row, int64_t at, Lanes lanes, Vec hidden) {
    lanes.write(row.hidden + at, hidden);
    lanes.write(row.step + at, hidden);
  }

  template <class Lanes, class... Parts>
  SAMPAN_INLINE void record(const Row& row, int64_t at, Lanes lanes, Parts... parts) const {
    if (row.record != nullptr) ((lanes.write(row.record + at, parts), at += units_), ...);
  }

  void step() {
    const Kind kind = run_.cell.kind;
    multiply(hidden_, run_.packed_weight, first_gates(run_.cell) * units_, sums_);
    if (kind == Kind::kGruResetFirst) {
      for (int64_t i = 0; i < active_; ++i) reset(i);
      multiply(resets_, run_.packed_weight + panel_floats(units_, 2), units_, sums_ + 2 * units_);
    }
    for (int64_t i = 0; i < active_; ++i) {
      if (kind == Kind::kSimple) {
        finish_simple(i);
      } else if (kind == Kind::kLstm) {
        finish_lstm(i);
      } else {
        finish_gru(i);
      }
    }
  }

  void multiply(const float* states, const float* packed, int64_t columns, float* products) const {
    multiply_step({active_, columns, units_, {states, stride_}, {packed}, products, sums_stride_}, time_);
  }

  void finish_simple(int64_t i) const {
    const Row row = row_of(i);
    for_each_lanes(units_, [&](int64_t at, auto lanes) {
      write(row, at, lanes, activated(run_.cell.candidate, sum(row, 0, at, lanes)));
    });
  }

  void finish_lstm(int64_t i) const {
    const Row row = row_of(i);
    const RecurrentCell cell = run_.cell;
    const float* peepholes = run_.inner;
    float* cells = state_of(run_.cells, i);
    for_each_lanes(units_, [&](int64_t at, auto lanes) {
      const auto opened = [&](int gate, int peephole, Vec seen) {
        const Vec argument = sum(row, gate, at, lanes);
        if (peepholes == nullptr) return activated(cell.gate, argument);
        return activated(cell.gate, fma(seen, lanes.read(peepholes + peephole * units_ + at), argument));
      };
      const Vec before = lanes.read(cells + at);
      const Vec candidate = activated(cell.candidate, sum(row, 2, at, lanes));
      const Vec input = opened(0, 0, before), forget = opened(1, 1, before);
      const Vec after = input * candidate + forget * before, output = opened(3, 2, after);
      lanes.write(cells + at, after);
      write(row, at, lanes, output * activated(cell.output, after));
      record(row, at, lanes, input, forget, candidate, output, after);
    });
    if (run_.cell_steps != nullptr) std::copy_n(cells, units_, run_.cell_steps + (row.step - run_.hidden_steps));
  }

  void reset(int64_t i) const {
    const Row row = row_of(i);
    for_each_lanes(units_, [&](int64_t at, auto lanes) {
      const Vec gate = activated(run_.cell.gate, sum(row, 0, at, lanes));
      lanes.write(resets_ + i * stride_ + at, gate * lanes.read(row.hidden + at));
    });
  }

  void finish_gru(int64_t i) const {
    const Row row = row_of(i);
    const RecurrentCell cell = run_.cell;
    const float* bias = run_.inner;
    for_each_lanes(units_, [&](int64_t at, auto lanes) {
      Vec carried = lanes.read(row.products + 2 * units_ + at);
      if (bias != nullptr) carried += lanes.read(bias + at);
      const Vec reset = cell.kind == Kind::kGru ? activated(cell.gate, sum(row, 0, at, lanes)) : broadcast(1.0f);
      const Vec candidate = activated(cell.candidate, lanes.read(row.x[2] + at) + reset * carried);
      const Vec update = activated(cell.gate, sum(row, 1, at, lanes));
      const Vec before = lanes.read(row.hidden + at);
      write(row, at, lanes,
            cell.update_keeps ? fma(update, before - candidate, candidate) : fma(update, candidate - before, before));
      record(row, at, lanes, reset, update, candidate, carried);
    });
  }

  const RecurrentRun& run_;
  int64_t units_;
  int64_t stride_;
  int64_t sums_stride_;
  Scratch scratch_;
  float* hidden_;
  // The hidden states times their reset gates.
  float* resets_;
  float* sums_;
  int64_t time_ = 0;
  int64_t active_ = 0;
};

}  // namespace

// Each step reads the weight the other way round, and so starts with the part that is still in the cache.
void multiply_step(const Block& product, int64_t time) {
  const int64_t grain = ceil_div(kThreadWork, product.rows * product.depth * kTileCols);
  parallel_for(ceil_div(product.columns, kTileCols), grain, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t column = (time % 2 == 0 ? panel : begin + end - 1 - panel) * kTileCols;
      Block part = product;
      part.columns = std::min<int64_t>(kTileCols, product.columns - column);
      part.b.data += column * product.depth;
      part.c += column;
      multiply_block(part);
    }
  });
}

const RecurrentKernels kRecurrentKernels{
    .packed_size = packed_size,
    .pack = pack,
    .run = [](const RecurrentRun& run) { Stepper(run).run(); },
    .packed_matrix_size = [](int64_t depth, int64_t columns) { return depth * round_up(columns, kTileCols); },
    .pack_matrix = pack_matrix,
    .run_back = step_back,
    .ctc_loss = ctc_loss,
    .ctc_loss_grad = for_training(ctc_loss_grad),
};

}  // namespace sampan::cpu::isa
