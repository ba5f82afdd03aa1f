// Depthwise convolution over channels-last images.
//
// Each task copies a patch of its source into one plane per vector of channels, with the padding written out and the
// columns sorted by their remainder modulo the stride. On such a plane every window, whatever its stride or dilation,
// is a list of fixed offsets, and neighbouring outputs read neighbouring vectors. The input gradient is the same sum
// with one list for each phase of the stride.
#include <algorithm>
#include <type_traits>
#include <vector>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/image.h"
#include "backends/cpu/isa/vector.h"
#include "core/allocator.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

constexpr int64_t kPatchColumns = 64;
constexpr int64_t kPatchVectors = 64 / kLanes;
constexpr int64_t kTapsPerThread = 1 << 14;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Target position `phase + target_step * i` sums the source at `source_step * i + shift` over the taps of its phase.
struct Axis {
  struct Tap {
    int64_t index;
    int64_t shift;
  };

  int64_t source;
  int64_t target;
  int64_t source_step;
  int64_t target_step;
  int64_t least_shift;
  int64_t halo;
  std::vector<std::vector<Tap>> phases;

  [[nodiscard]] int64_t positions(int64_t phase = 0) const { return divide_up(target - phase, target_step); }
  [[nodiscard]] int64_t reach(int64_t count) const { return (count - 1) * source_step + halo + 1; }
};

Axis forward_axis(const WindowAxis& window) {
  Axis axis{.source = window.input,
            .target = window.output,
            .source_step = window.output > 1 ? window.stride : 1,
            .target_step = 1,
            .least_shift = -window.pad,
            .halo = (window.kernel - 1) * window.dilation,
            .phases = {{}}};
  for (int64_t tap = 0; tap < window.kernel; ++tap) axis.phases[0].push_back({tap, tap * window.dilation - window.pad});
  return axis;
}

Axis backward_axis(const WindowAxis& window) {
  const int64_t phases = std::min(window.stride, window.input);
  const int64_t least_shift = (window.pad - (window.kernel - 1) * window.dilation) / window.stride;
  Axis axis{.source = window.output,
            .target = window.input,
            .source_step = 1,
            .target_step = window.stride,
            .least_shift = least_shift,
            .halo = (phases - 1 + window.pad) / window.stride - least_shift,
            .phases = std::vector<std::vector<Axis::Tap>>(phases)};
  for (int64_t phase = 0; phase < phases; ++phase) {
    for (int64_t tap = window.kernel - 1; tap >= 0; --tap) {
      const int64_t distance = phase + window.pad - tap * window.dilation;
      if (distance % window.stride == 0) axis.phases[phase].push_back({tap, distance / window.stride});
    }
  }
  return axis;
}

// The taps of one pair of phases, as runs of `run` taps that read consecutive vectors of a plane.
struct Stencil {
  int64_t row_phase;
  int64_t column_phase;
  int64_t first_tap;
  int run;
  std::vector<int64_t> offsets;
};

// The share of one task. Rows and columns count positions within a phase.
struct Patch {
  int64_t image;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  int64_t vector;
  int64_t vectors;
};

// The part of one target row that one stencil computes from one plane.
struct Line {
  const Vec* source;
  int64_t target_offset;
  int64_t target_pitch;
  int64_t columns;
  int64_t vector;
  int64_t lanes;
};

class Plan {
 public:
  Plan(const Window& window, Axis (*make_axis)(const WindowAxis&))
      : batch_(window.batch),
        channels_(window.in_channels),
        kernel_size_(window.height.kernel * window.width.kernel),
        height_(make_axis(window.height)),
        width_(make_axis(window.width)) {
    choose_patch();
    for (int64_t row_phase = 0; row_phase < std::ssize(height_.phases); ++row_phase) {
      for (int64_t column_phase = 0; column_phase < std::ssize(width_.phases); ++column_phase) {
        add_stencil(row_phase, column_phase, window.width.kernel);
      }
    }
  }

  [[nodiscard]] int64_t vectors() const { return divide_up(channels_, kLanes); }
  [[nodiscard]] int64_t lanes(int64_t vector) const { return std::min<int64_t>(kLanes, channels_ - vector * kLanes); }
  [[nodiscard]] int64_t taps() const { return std::ssize(kernel_indices_); }
  [[nodiscard]] int64_t plane_bytes() const { return patch_vectors_ * plane_size_ * sizeof(Vec); }
  [[nodiscard]] int64_t patch_vectors() const { return patch_vectors_; }

  [[nodiscard]] int64_t patches() const {
    return batch_ * divide_up(height_.positions(), patch_rows_) * divide_up(width_.positions(), patch_columns_) *
           divide_up(vectors(), patch_vectors_);
  }

  [[nodiscard]] int64_t threads() const {
    const int64_t work = batch_ * height_.positions() * width_.positions() * vectors() * kernel_size_;
    return std::min({int64_t{thread_count()}, patches(), divide_up(work, kTapsPerThread)});
  }

  [[nodiscard]] Patch patch(int64_t index) const {
    Patch patch{};
    const auto take = [&index](int64_t total, int64_t size, int64_t& first, int64_t& count) {
      const int64_t parts = divide_up(total, size);
      first = index % parts * size;
      count = std::min(size, total - first);
      index /= parts;
    };
    take(vectors(), patch_vectors_, patch.vector, patch.vectors);
    take(width_.positions(), patch_columns_, patch.column, patch.columns);
    take(height_.positions(), patch_rows_, patch.row, patch.rows);
    patch.image = index;
    return patch;
  }

  // Packed weights are [vector of channels, tap in the stencils' order, lane].
  void pack_weights(const float* weight, float* packed) const {
    std::fill_n(packed + (vectors() - 1) * taps() * kLanes, taps() * kLanes, 0.0F);
    for_each_weight([&](int64_t plain, int64_t at) { packed[at] = weight[plain]; });
  }

  void unpack_weights(const float* packed, float* weight) const {
    for_each_weight([&](int64_t plain, int64_t at) { weight[plain] = packed[at]; });
  }

  void fill_planes(const Patch& patch, const float* source, Vec* planes) const {
    const int64_t step = width_.source_step;
    for (int64_t row = 0; row < height_.reach(patch.rows); ++row) {
      const int64_t y = patch.row * height_.source_step + height_.least_shift + row;
      const bool is_padding = y < 0 || y >= height_.source;
      for (int64_t remainder = 0; remainder * remainder_pitch_ < row_pitch_; ++remainder) {
        const int64_t x = patch.column * step + width_.least_shift + remainder;
        const int64_t count = patch.columns + (width_.halo - remainder) / step;
        const int64_t end = is_padding ? 0 : std::clamp<int64_t>(divide_up(width_.source - x, step), 0, count);
        const int64_t begin = std::clamp<int64_t>(divide_up(-x, step), 0, end);
        const int64_t offset = ((patch.image * height_.source + y) * width_.source + x) * channels_;
        Vec* to = planes + row * row_pitch_ + remainder * remainder_pitch_;
        clear_columns(patch, to, 0, begin);
        copy_columns(patch, source, offset, to, begin, end);
        clear_columns(patch, to, end, count);
      }
    }
  }

  template <typename Visit>
  SAMPAN_INLINE void for_each_line(const Patch& patch, const Vec* planes, Visit visit) const {
    for (const Stencil& stencil : stencils_) {
      const int64_t rows = std::min(patch.rows, height_.positions(stencil.row_phase) - patch.row);
      const int64_t columns = std::min(patch.columns, width_.positions(stencil.column_phase) - patch.column);
      const int64_t x = stencil.column_phase + patch.column * width_.target_step;
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t y = stencil.row_phase + (patch.row + row) * height_.target_step;
        const int64_t pixel = (patch.image * height_.target + y) * width_.target + x;
        for (int64_t plane = 0; plane < patch.vectors; ++plane) {
          const int64_t vector = patch.vector + plane;
          visit(stencil, Line{.source = planes + plane * plane_size_ + row * height_.source_step * row_pitch_,
                              .target_offset = pixel * channels_ + vector * kLanes,
                              .target_pitch = width_.target_step * channels_,
                              .columns = columns,
                              .vector = vector,
                              .lanes = lanes(vector)});
        }
      }
    }
  }

 private:
  // A patch is at least as large as its halo, so that copying stays in proportion to the work.
  void choose_patch() {
    patch_vectors_ = std::min(vectors(), kPatchVectors);
    patch_columns_ = std::min(width_.positions(), std::max(kPatchColumns, width_.halo));
    remainder_pitch_ = patch_columns_ + width_.halo / width_.source_step;
    row_pitch_ = remainder_pitch_ * std::min(width_.source_step, width_.halo + 1);
    const int64_t cached_rows = cache_sizes().l2 / 8 / (patch_vectors_ * row_pitch_ * int64_t{sizeof(Vec)});
    const int64_t rows =
        divide_up(std::max({cached_rows - height_.halo, 2 * height_.halo, int64_t{1}}), height_.source_step);
    patch_rows_ = divide_up(height_.positions(), divide_up(height_.positions(), rows));
    while (patches() < thread_count() && patch_rows_ > height_.halo + 1) patch_rows_ = divide_up(patch_rows_, 2);
    // An odd size spreads the planes over the sets of the cache.
    plane_size_ = (height_.reach(patch_rows_) * row_pitch_) | 1;
  }

  void add_stencil(int64_t row_phase, int64_t column_phase, int64_t kernel_width) {
    const std::vector<Axis::Tap>& columns = width_.phases[column_phase];
    const int64_t count = std::ssize(columns);
    const bool is_run = (count == 3 || count == 5) && width_.source_step == 1 &&
                        columns.back().shift - columns.front().shift == count - 1;
    Stencil stencil{row_phase, column_phase, taps(), is_run ? static_cast<int>(count) : 1, {}};
    for (const Axis::Tap& row : height_.phases[row_phase]) {
      for (int64_t i = 0; i < count; ++i) {
        kernel_indices_.push_back(row.index * kernel_width + columns[i].index);
        if (i % stencil.run != 0) continue;
        const int64_t column = columns[i].shift - width_.least_shift;
        stencil.offsets.push_back((row.shift - height_.least_shift) * row_pitch_ +
                                  column % width_.source_step * remainder_pitch_ + column / width_.source_step);
      }
    }
    stencils_.push_back(std::move(stencil));
  }

  template <typename Visit>
  void for_each_weight(Visit visit) const {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t first = channel / kLanes * taps() * kLanes + channel % kLanes;
      for (int64_t tap = 0; tap < taps(); ++tap)
        visit(channel * kernel_size_ + kernel_indices_[tap], first + tap * kLanes);
    }
  }

  SAMPAN_INLINE void clear_columns(const Patch& patch, Vec* to, int64_t begin, int64_t end) const {
    const int64_t plane_size = plane_size_, vectors = patch.vectors;
    for (int64_t column = begin; column < end; ++column) {
      for (int64_t plane = 0; plane < vectors; ++plane) to[plane * plane_size + column] = Vec{};
    }
  }

  SAMPAN_INLINE void copy_columns(const Patch& patch, const float* source, int64_t offset, Vec* to, int64_t begin,
                                  int64_t end) const {
    const int64_t plane_size = plane_size_, pitch = width_.source_step * channels_;
    const int64_t last_lanes = lanes(patch.vector + patch.vectors - 1) % kLanes;
    const int64_t whole = patch.vectors - (last_lanes > 0 ? 1 : 0);
    offset += patch.vector * kLanes;
    for (int64_t column = begin; column < end; ++column) {
      const float* from = source + (offset + column * pitch);
      for (int64_t plane = 0; plane < whole; ++plane) to[plane * plane_size + column] = load(from + plane * kLanes);
      if (last_lanes > 0) to[whole * plane_size + column] = load_partial(from + whole * kLanes, last_lanes);
    }
  }

  int64_t batch_;
  int64_t channels_;
  int64_t kernel_size_;
  Axis height_;
  Axis width_;
  int64_t patch_rows_ = 1;
  int64_t patch_columns_ = 1;
  int64_t patch_vectors_ = 1;
  int64_t remainder_pitch_ = 1;
  int64_t row_pitch_ = 1;
  int64_t plane_size_ = 1;
  std::vector<Stencil> stencils_;
  std::vector<int64_t> kernel_indices_;
};

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

// Calls `block(run, width, column)` over a line, with the first two known at compile time.
template <typename Block>
SAMPAN_INLINE void for_each_block(const Stencil& stencil, int64_t columns, Block block) {
  const auto with_run = [&](auto run) {
    int64_t column = 0;
    for (; column + 8 <= columns; column += 8) block(run, Constant<8>{}, column);
    if ((columns & 4) != 0) block(run, Constant<4>{}, std::exchange(column, column + 4));
    if ((columns & 2) != 0) block(run, Constant<2>{}, std::exchange(column, column + 2));
    if ((columns & 1) != 0) block(run, Constant<1>{}, column);
  };
  if (stencil.run == 3) {
    with_run(Constant<3>{});
  } else if (stencil.run == 5) {
    with_run(Constant<5>{});
  } else {
    with_run(Constant<1>{});
  }
}

// Calls `visit(value, column, tap)` for each pair in a block, loading each source vector once.
template <int kRun, int kWidth, typename Visit>
SAMPAN_INLINE void for_each_product(const Vec* source, Visit visit) {
#pragma GCC unroll 16
  for (int at = 0; at < kWidth + kRun - 1; ++at) {
    const Vec value = source[at];
#pragma GCC unroll 16
    for (int tap = 0; tap < kRun; ++tap) {
      if (at - tap >= 0 && at - tap < kWidth) visit(value, at - tap, tap);
    }
  }
}

template <int kRun, int kWidth>
SAMPAN_INLINE void convolve_block(const Stencil& stencil, const Vec* source, const Vec* weights, Vec bias, float* to,
                                  int64_t pitch, int64_t lanes) {
  std::array<Vec, kWidth> sums;
#pragma GCC unroll 8
  for (Vec& sum : sums) sum = bias;
  for (const int64_t offset : stencil.offsets) {
    for_each_product<kRun, kWidth>(source + offset, [&](Vec value, int column, int tap) {
      sums[column] = fma(value, weights[tap], sums[column]);
    });
    weights += kRun;
  }
#pragma GCC unroll 8
  for (int column = 0; column < kWidth; ++column) {
    lanes == kLanes ? store(to + column * pitch, sums[column])
                    : store_partial(to + column * pitch, sums[column], lanes);
  }
}

template <int kRun, int kWidth>
SAMPAN_INLINE void correlate_block(const Stencil& stencil, const Vec* source, const float* dy, int64_t pitch,
                                   int64_t lanes, Vec* totals) {
  std::array<Vec, kWidth> grads;
#pragma GCC unroll 8
  for (int column = 0; column < kWidth; ++column) {
    grads[column] = lanes == kLanes ? load(dy + column * pitch) : load_partial(dy + column * pitch, lanes);
  }
  for (const int64_t offset : stencil.offsets) {
    std::array<Vec, kRun> sums{};
    for_each_product<kRun, kWidth>(
        source + offset, [&](Vec value, int column, int tap) { sums[tap] = fma(value, grads[column], sums[tap]); });
#pragma GCC unroll 8
    for (int tap = 0; tap < kRun; ++tap) totals[tap] += sums[tap];
    totals += kRun;
  }
}

// Calls `visit(thread, patch, planes)` for each patch, once its planes are filled. The shares are fixed, so that sums
// do not depend on timing.
void for_each_patch(const Plan& plan, int64_t threads, const float* source,
                    FunctionRef<void(int64_t, const Patch&, const Vec*)> visit) {
  const int64_t patches = plan.patches();
  parallel_for(threads, 1, [&](int64_t begin, int64_t end) {
    Scratch planes(plan.plane_bytes());
    for (int64_t thread = begin; thread < end; ++thread) {
      for (int64_t index = patches * thread / threads; index < patches * (thread + 1) / threads; ++index) {
        const Patch patch = plan.patch(index);
        plan.fill_planes(patch, source, planes.as<Vec>());
        visit(thread, patch, planes.as<Vec>());
      }
    }
  });
}

void convolve(const Plan& plan, const float* source, const float* weight, const float* bias, float* target) {
  Scratch packed(plan.vectors() * plan.taps() * sizeof(Vec));
  plan.pack_weights(weight, packed.as<float>());
  const Vec* all_weights = packed.as<Vec>();
  const int64_t taps = plan.taps();
  for_each_patch(plan, plan.threads(), source, [&](int64_t /*thread*/, const Patch& patch, const Vec* planes) {
    plan.for_each_line(patch, planes, [=](const Stencil& stencil, const Line& line) {
      const Vec* weights = all_weights + line.vector * taps + stencil.first_tap;
      const Vec start = bias != nullptr ? load_partial(bias + line.vector * kLanes, line.lanes) : Vec{};
      for_each_block(stencil, line.columns, [&](auto run, auto width, int64_t column) {
        convolve_block<run, width>(stencil, line.source + column, weights, start,
                                   target + line.target_offset + column * line.target_pitch, line.target_pitch,
                                   line.lanes);
      });
    });
  });
}

}  // namespace

void depthwise_forward(const Window& window, const float* x, const float* weight, const float* bias, float* y) {
  convolve(Plan(window, forward_axis), x, weight, bias, y);
}

void depthwise_input_grad(const Window& window, const float* dy, const float* weight, float* dx) {
  convolve(Plan(window, backward_axis), dy, weight, nullptr, dx);
}

void depthwise_weight_grad(const Window& window, const float* x, const float* dy, float* dweight) {
  const Plan plan(window, forward_axis);
  const int64_t threads = plan.threads(), taps = plan.taps(), size = plan.vectors() * taps;
  // Each thread has its totals and then the sums of one patch, which bounds the rounding error of a long sum.
  const int64_t share = size + plan.patch_vectors() * taps;
  Scratch scratch(threads * share * sizeof(Vec));
  Vec* totals = scratch.as<Vec>();
  std::fill_n(totals, threads * share, Vec{});
  for_each_patch(plan, threads, x, [&](int64_t thread, const Patch& patch, const Vec* planes) {
    Vec* sums = totals + thread * share + size;
    plan.for_each_line(patch, planes, [=](const Stencil& stencil, const Line& line) {
      for_each_block(stencil, line.columns, [&](auto run, auto width, int64_t column) {
        correlate_block<run, width>(stencil, line.source + column, dy + line.target_offset + column * line.target_pitch,
                                    line.target_pitch, line.lanes, sums + (line.vector - patch.vector) * taps);
      });
    });
    Vec* own = totals + thread * share + patch.vector * taps;
    for (int64_t i = 0; i < patch.vectors * taps; ++i) own[i] += std::exchange(sums[i], Vec{});
  });
  for (int64_t thread = 1; thread < threads; ++thread) {
    for (int64_t i = 0; i < size; ++i) totals[i] += totals[thread * share + i];
  }
  plan.unpack_weights(scratch.as<float>(), dweight);
}

}  // namespace sampan::cpu::isa
