#include <algorithm>

#include "backends/cpu/caches.h"
#include "backends/cpu/instruction_set.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/sequence_rows.h"
#include "core/allocator.h"
#include "core/thread_pool.h"
#include "ops/recurrent.h"

namespace sampan::cpu {
namespace {

// Products in a whole call, below which other threads are not worth waking.
constexpr double kParallelWork = 1 << 18;

// Deals the sequences out, longest first, so that the groups have about the same work.
std::vector<std::vector<SequenceRows>> deal(std::vector<SequenceRows> sequences, size_t count, bool reverse) {
  std::ranges::sort(sequences, std::greater(), &SequenceRows::length);
  std::vector<std::vector<SequenceRows>> groups(count);
  for (size_t i = 0; i < sequences.size(); ++i) {
    const SequenceRows& rows = sequences[i];
    groups[i % count].push_back(reverse ? SequenceRows{rows.index, rows.row(rows.length - 1), -rows.step, rows.length}
                                        : rows);
  }
  return groups;
}

float* start_state(const Tensor& first, const Tensor& state) {
  auto* data = allocate<float>(state);
  first.defined() ? copy(first, state) : fill(state, 0);
  return data;
}

class RecurrentKernel final : public PreparedKernel {
 public:
  explicit RecurrentKernel(const Call& call)
      : loops_(*isa_kernels().recurrent),
        directions_(call.input(Recurrent::kWeight).dim(0)),
        units_(call.input(Recurrent::kWeight).dim(1)),
        packed_size_(loops_.packed_size(call.attrs<Recurrent>().cell, units_)),
        packed_(static_cast<size_t>(directions_ * packed_size_) * sizeof(float)),
        constants_(call.input_count()) {
    const Tensor weight = row_major(call.input(Recurrent::kWeight));
    for (int64_t i = 0; i < directions_; ++i) {
      loops_.pack(call.attrs<Recurrent>().cell, units_, data_of<float>(weight) + i * units_ * weight.dim(2),
                  packed_.as<float>() + i * packed_size_);
    }
    for (int i = 0; i < call.input_count(); ++i) {
      const Tensor& input = call.input(i);
      if (i != Recurrent::kWeight && input.defined() && input.has_data()) constants_[i] = input.detach();
    }
  }

  void run(const Call& call, Outputs outputs) const override {
    const auto& attributes = call.attrs<Recurrent>();
    const auto input = [&](int i) { return constants_[i].defined() ? constants_[i] : call.input(i); };
    const Tensor x = row_major(input(Recurrent::kX)), extents = input(Recurrent::kExtents);
    const Tensor inner = input(Recurrent::kInner).defined() ? row_major(input(Recurrent::kInner)) : Tensor();
    const std::vector<SequenceRows> sequences =
        x.rank() == 2 ? ragged_rows(call.op.name, extents, x.dim(0)) : padded_rows(extents, x.dim(1), x.dim(0), true);
    const auto steps = [&](const Tensor& output) {
      auto* data = allocate<float>(output);
      if (x.rank() == 3 && extents.defined()) fill(output, 0);
      return data;
    };
    RecurrentRun first{.cell = attributes.cell,
                       .units = units_,
                       .packed_weight = packed_.as<float>(),
                       .inner = inner.defined() ? data_of<float>(inner) : nullptr,
                       .x = data_of<float>(x),
                       .x_stride = x.dim(-1),
                       .hidden_steps = steps(outputs[0]),
                       .cell_steps = attributes.all_cells ? steps(outputs[2]) : nullptr,
                       .steps_stride = directions_ * units_,
                       .hidden = start_state(input(Recurrent::kHidden), outputs[1])};
    const Tensor cells = attributes.all_cells ? make_tensor(outputs[1].spec(), x.device()) : outputs.back();
    if (outputs.size() == 3) first.cells = start_state(input(Recurrent::kCell), cells);
    if (x.numel() > 0) run_groups(first, sequences, attributes.reverse, x.numel());
  }

 private:
  // Threads take directions and groups of sequences while each can keep the weight in its cache. Otherwise they share
  // the columns of each step.
  void run_groups(const RecurrentRun& first, const std::vector<SequenceRows>& sequences, bool reverse,
                  int64_t elements) const {
    const bool is_small = static_cast<double>(elements) * static_cast<double>(units_) < kParallelWork;
    const bool stays_cached = packed_size_ * int64_t{sizeof(float)} <= cache_sizes().l2;
    const int64_t threads = is_small ? 1 : thread_count();
    const int64_t groups = stays_cached ? std::clamp<int64_t>(threads / directions_, 1, std::ssize(sequences)) : 1;
    const std::vector<std::vector<SequenceRows>> dealt[] = {deal(sequences, static_cast<size_t>(groups), reverse),
                                                            deal(sequences, static_cast<size_t>(groups), !reverse)};
    const auto run_task = [&](int64_t task) {
      const int64_t direction = task / groups;
      RecurrentRun run = direction == 0 ? first : second_direction(first, std::ssize(sequences));
      const std::vector<SequenceRows>& group = dealt[direction][static_cast<size_t>(task % groups)];
      run.sequences = group.data();
      run.count = std::ssize(group);
      loops_.run(run);
    };
    if (!is_small && stays_cached && directions_ * groups > 1) return parallel_tasks(directions_ * groups, run_task);
    for (int64_t task = 0; task < directions_ * groups; ++task) run_task(task);
  }

  RecurrentRun second_direction(RecurrentRun run, int64_t sequences) const {
    const auto skip = [](auto*& data, int64_t count) { data = data != nullptr ? data + count : data; };
    skip(run.packed_weight, packed_size_);
    skip(run.inner, run.cell.kind == RecurrentCell::Kind::kLstm ? 3 * units_ : units_);
    skip(run.x, run.cell.gate_count() * units_);
    skip(run.hidden_steps, units_);
    skip(run.cell_steps, units_);
    skip(run.hidden, sequences * units_);
    skip(run.cells, sequences * units_);
    return run;
  }

  const RecurrentKernels& loops_;
  int64_t directions_;
  int64_t units_;
  int64_t packed_size_;
  Scratch packed_;
  // By input. The weight is not among them.
  Tensors constants_;
};

constexpr Kernel kKernels[] = {{
    .op = &kRecurrent,
    .run = [](const Call& call, Outputs outputs) { RecurrentKernel(call).run(call, outputs); },
    .accepts = first_input_is_float32,
    .prepare = [](const Call& call) -> std::unique_ptr<PreparedKernel> {
      return call.input(Recurrent::kWeight).has_data() ? std::make_unique<RecurrentKernel>(call) : nullptr;
    },
}};

}  // namespace

Kernels recurrent_kernels() { return kKernels; }

}  // namespace sampan::cpu
