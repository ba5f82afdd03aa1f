// A depthwise convolution with packed weights.
//
// A block of neighbouring positions in two rows, for one vector of channels, is summed in registers. Each source row is
// loaded once for both, and rows of padding are skipped. Only the kernel's width and stride are template arguments.
#include <algorithm>

#include "backends/cpu/isa/epilogue.h"
#include "backends/cpu/isa/lanes.h"
#include "backends/cpu/isa/layers.h"
#include "backends/cpu/isa/shares.h"

namespace sampan::cpu::isa {
namespace {

constexpr int kBlockRows = 2;
// The channels that cross a strip together, whose weights and overlapping columns then stay in the level 1 cache.
constexpr int64_t kChannelRun = 64;

/// Up to kBlockRows rows of the result, and the source rows that they read.
struct Strip {
  WindowAxis width;
  int64_t channels;
  int64_t rows;
  /// The first source row that is no padding. It is under tap `first_tap` of the first result row.
  const float* x;
  int64_t first_tap;
  int64_t end_tap;
  int64_t tap_pitch;
  /// Rows from this tap on may be beyond the level 2 cache.
  int64_t first_far_tap;
  /// The taps of the kernel's height, and by how many each result row is behind the one before.
  int64_t taps;
  int64_t lag;
  /// For each vector of channels, the bias and then the taps.
  const Vec* weights;
  Epilogue epilogue;
  const float* residual;
  float* y;
};

/// `kRun` neighbouring taps share their loads. With a run of 1, the stride and dilation may be any.
template <int kRun, int kStride>
struct Block {
  static constexpr int kWidth = kRegisters / 4 / kStride + (kStride - 1);
  static constexpr int kLoads = (kWidth - 1) * kStride + kRun;

  const Strip& strip;
  int64_t column;
  int64_t channel;
  int64_t lanes;
  Vec sums[kBlockRows][kWidth];

  SAMPAN_INLINE void add_taps(const Vec* weights) {
    const WindowAxis& width = strip.width;
    const int64_t channels = strip.channels, row_size = width.input * channels;
    const int64_t pitch = kRun == 1 ? width.stride * channels : channels;
    const int64_t runs = kRun == 1 ? width.kernel : 1, run_pitch = width.dilation * channels;
    const int64_t first = (column * width.stride - width.pad) * channels, end = first + kLoads * pitch;
    const bool inside = first >= 0 && end - pitch + (runs - 1) * run_pitch < row_size && lanes == kLanes;
    // Blocks visit memory in an order that hardware prefetchers do not follow.
    const int64_t ahead = column + kWidth < width.output ? end : kChannelRun;
    const float* row = strip.x + channel;
    for (int64_t tap = strip.first_tap; tap < strip.end_tap; ++tap, row += strip.tap_pitch) {
      if (tap >= strip.first_far_tap) {
        const float* next = row + ahead;
#pragma GCC unroll 16
        for (int i = 0; i < kWidth * kStride; ++i, advance(next, pitch)) __builtin_prefetch(next);
      }
      for (int64_t run = 0; run < runs; ++run) {
        Vec values[kLoads];
        int64_t at = first + run * run_pitch;
        if (inside) {
#pragma GCC unroll 16
          for (int i = 0; i < kLoads; ++i, advance(at, pitch)) values[i] = load(row + at);
        } else {
#pragma GCC unroll 16
          for (int i = 0; i < kLoads; ++i, advance(at, pitch)) {
            values[i] = Vec{};
            if (static_cast<uint64_t>(at) < static_cast<uint64_t>(row_size)) [[likely]] {
              values[i] = load_partial(row + at, lanes);
            }
          }
        }
        add_run(values, tap, weights + run, runs * kRun);
      }
    }
  }

  SAMPAN_INLINE void add_run(const Vec (&values)[kLoads], int64_t tap, const Vec* weights, int64_t kernel_width) {
#pragma GCC unroll 4
    for (int r = 0; r < kBlockRows; ++r) {
      const int64_t own_tap = tap - r * strip.lag;
      if (static_cast<uint64_t>(own_tap) >= static_cast<uint64_t>(strip.taps) || r >= strip.rows) continue;
#pragma GCC unroll 8
      for (int k = 0; k < kRun; ++k) {
        const Vec factor = weights[own_tap * kernel_width + k];
#pragma GCC unroll 8
        for (int i = 0; i < kWidth; ++i) sums[r][i] = fma(values[i * kStride + k], factor, sums[r][i]);
      }
    }
  }

  SAMPAN_INLINE void write() {
    const int64_t channels = strip.channels, row_size = strip.width.output * channels;
    const int64_t columns = std::min<int64_t>(kWidth, strip.width.output - column);
    const int64_t target = column * channels + channel;
    finish(strip.epilogue, sums, [&](int r, int i) {
      const int64_t at = target + std::min<int64_t>(r, strip.rows - 1) * row_size;
      return load_partial(strip.residual + at + std::min<int64_t>(i, columns - 1) * channels, lanes);
    });
#pragma GCC unroll 4
    for (int r = 0; r < kBlockRows; ++r) {
      if (r >= strip.rows) break;
      float* to = strip.y + target + r * row_size;
      if (columns == kWidth && lanes == kLanes) {
#pragma GCC unroll 8
        for (int i = 0; i < kWidth; ++i, advance(to, channels)) store(to, sums[r][i]);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < kWidth; ++i, advance(to, channels)) {
          if (i < columns) store_partial(to, sums[r][i], lanes);
        }
      }
    }
  }
};

template <int kRun, int kStride>
void convolve_strip(const Strip strip) {
  const int64_t vectors = 1 + strip.taps * strip.width.kernel;
  for (int64_t first = 0; first < strip.channels; first += kChannelRun) {
    const int64_t end = std::min(strip.channels, first + kChannelRun);
    for (int64_t column = 0; column < strip.width.output; column += Block<kRun, kStride>::kWidth) {
      const Vec* weights = strip.weights + first / kLanes * vectors;
      for (int64_t channel = first; channel < end; channel += kLanes, weights += vectors) {
        Block<kRun, kStride> block{strip, column, channel, std::min<int64_t>(kLanes, end - channel), {}};
        for_each_sum(block.sums, [&](Vec& sum, int, int) { sum = weights[0]; });
        block.add_taps(weights + 1);
        block.write();
      }
    }
  }
}

auto strip_kernel(const WindowAxis& width) {
  const auto is = [&](int64_t kernel, int64_t stride) {
    return width.kernel == kernel && width.stride == stride && width.dilation == 1;
  };
  if (is(3, 1)) return convolve_strip<3, 1>;
  if (is(3, 2)) return convolve_strip<3, 2>;
  if (is(5, 1)) return convolve_strip<5, 1>;
  if (is(5, 2)) return convolve_strip<5, 2>;
  if (is(7, 1)) return convolve_strip<7, 1>;
  return convolve_strip<1, 1>;
}

class DepthwiseLayer final : public PreparedLayer {
 public:
  explicit DepthwiseLayer(const LayerSpec& spec) : epilogue_(spec.epilogue), kernel_(strip_kernel(spec.window.width)) {
    const int64_t channels = spec.window.in_channels, taps = spec.window.height.kernel * spec.window.width.kernel;
    weights_ = Scratch(ceil_div(channels, kLanes) * (1 + taps) * sizeof(Vec));
    float* to = weights_.as<float>();
    for (int64_t channel = 0; channel < channels; channel += kLanes, to += (1 + taps) * kLanes) {
      const int64_t lanes = std::min<int64_t>(kLanes, channels - channel);
      store(to, load_partial(spec.bias + channel, lanes));
      pack_rows({spec.weight + channel * taps, 1, taps}, taps, lanes, to + kLanes, kLanes);
    }
  }

  void run(const LayerCall& call) const override {
    const Window& window = call.window;
    const int64_t rows = window.batch * window.height.output;
    const int64_t row_work =
        window.width.output * window.in_channels * (8 + window.height.kernel * window.width.kernel);
    const int64_t piece = std::max<int64_t>(4 * kBlockRows, (1 << 18) / row_work);
    share_pieces(rows, threads_for(rows * row_work), piece, kBlockRows, [&] {
      return [&](int64_t begin, int64_t end) {
        while (begin < end) begin += compute_strip(call, begin, end - begin);
      };
    });
  }

 private:
  /// Returns how many rows it took.
  int64_t compute_strip(const LayerCall& call, int64_t first_row, int64_t most) const {
    const auto& [batch, channels, outputs, groups, height, width] = call.window;
    const int64_t image = first_row / height.output, row = first_row % height.output;
    // Rows share their sources only if those lie a whole number of taps apart.
    const int64_t rows =
        std::min({height.stride % height.dilation == 0 ? kBlockRows : int64_t{1}, most, height.output - row});
    const int64_t lag = height.stride / height.dilation, top = row * height.stride - height.pad;
    const int64_t first_tap = top < 0 ? ceil_div(-top, height.dilation) : 0;
    const int64_t end_tap = std::min(height.kernel + (rows - 1) * lag, ceil_div(height.input - top, height.dilation));
    const int64_t row_size = width.input * channels, at = first_row * width.output * channels;
    const int64_t source_row = first_tap < end_tap ? top + first_tap * height.dilation : 0;
    const bool is_small = width.input <= 16;
    kernel_({.width = width,
             .channels = channels,
             .rows = rows,
             .x = call.x + (image * height.input + source_row) * row_size,
             .first_tap = first_tap,
             .end_tap = end_tap,
             .tap_pitch = height.dilation * row_size,
             .first_far_tap = is_small   ? end_tap
                              : row == 0 ? 0
                                         : height.kernel - lag,
             .taps = height.kernel,
             .lag = lag,
             .weights = weights_.as<Vec>(),
             .epilogue = epilogue_,
             .residual = call.residual != nullptr ? call.residual + at : nullptr,
             .y = call.y + at});
    return rows;
  }

  Epilogue epilogue_;
  void (*kernel_)(Strip);
  Scratch weights_;
};

}  // namespace

std::unique_ptr<PreparedLayer> prepare_depthwise(const LayerSpec& spec) {
  return std::make_unique<DepthwiseLayer>(spec);
}

}  // namespace sampan::cpu::isa
