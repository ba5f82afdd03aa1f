#include "backends/cpu/isa/convolution_direct.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/convolution_weights.h"
#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/patches.h"

namespace sampan::cpu::isa::direct {
namespace {

constexpr int64_t kDepthBlock = 640;
constexpr int64_t kChannelBlock = 256;
constexpr int64_t kTasksPerThread = 4;
// Multiplications below which a task is not worth handing to another thread.
constexpr int64_t kSmallestTask = 1 << 17;

int64_t half_of_l2_floats() { return cache_sizes().l2 / 2 / static_cast<int64_t>(sizeof(float)); }

int64_t wanted_tasks(int64_t multiplications) {
  if (thread_count() == 1) return 1;
  return std::clamp<int64_t>(multiplications / kSmallestTask, 1, kTasksPerThread * thread_count());
}

// Note [Phases]. The input gradient at positions that are equal modulo the stride is a stride-1 convolution of the
// output gradient with a subset of the taps, so it takes no multiplications by zero. A forward pass is one phase.
struct AxisPhase {
  WindowAxis window;
  // Results go to `start + i * step`, of `size` positions.
  int64_t start = 0;
  int64_t step = 1;
  int64_t size = 0;
  // The weights' taps are `first_tap + i * tap_step`.
  int64_t first_tap = 0;
  int64_t tap_step = 1;
};

struct Phase {
  AxisPhase height;
  AxisPhase width;

  int64_t taps() const { return height.window.kernel * width.window.kernel; }
};

std::vector<Phase> backward_phases(const Window& window) {
  const auto split = [](const WindowAxis& axis) {
    const int64_t period = axis.stride / std::gcd(axis.stride, axis.dilation);
    std::vector<AxisPhase> phases;
    for (int64_t lowest = 0; lowest < std::min(period, axis.kernel); ++lowest) {
      const int64_t taps = ceil_div(axis.kernel - lowest, period);
      const int64_t highest = lowest + (taps - 1) * period;
      const int64_t reach = highest * axis.dilation - axis.pad;
      const int64_t start = (reach % axis.stride + axis.stride) % axis.stride;
      phases.push_back({.window = {.input = axis.output,
                                   .output = ceil_div(axis.input - start, axis.stride),
                                   .kernel = taps,
                                   .pad = (reach - start) / axis.stride,
                                   .dilation = axis.dilation * period / axis.stride},
                        .start = start,
                        .step = axis.stride,
                        .size = axis.input,
                        .first_tap = highest,
                        .tap_step = -period});
    }
    return phases;
  };
  std::vector<Phase> phases;
  const std::vector<AxisPhase> columns = split(window.width);
  for (const AxisPhase& row : split(window.height)) {
    for (const AxisPhase& column : columns) phases.push_back({row, column});
  }
  return phases;
}

// Panels of result channels for each group. A panel's rows follow the phases, then their taps, then source channels.
class PackedWeights {
 public:
  PackedWeights(const Window& window, const WeightView& view, const std::vector<Phase>& phases)
      : sources_(view.sources),
        results_(view.results),
        taps_(window.height.kernel * window.width.kernel),
        width_(std::min<int64_t>(kTileCols, round_up(results_, kLanes))),
        panels_(ceil_div(results_, kTileCols)),
        data_(floats(window.groups * panels_ * panel_size())) {
    const std::vector<int64_t> offsets = tap_offsets(phases, window.width.kernel);
    constexpr int64_t kGrain = 16384;
    parallel_for(window.groups * panels_, ceil_div(kGrain, panel_size()), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const float* group = view.data + panel / panels_ * sources_ * results_ * taps_;
        const int64_t first = panel % panels_ * kTileCols;
        pack_panel(view, group + first * view.result_stride, std::min<int64_t>(kTileCols, results_ - first),
                   offsets.data(), data_.as<float>() + panel * panel_size());
      }
    });
  }

  int64_t sources() const { return sources_; }
  int64_t results() const { return results_; }

  Panels from(int64_t group, int64_t row, int64_t result) const {
    return {data_.as<float>() + (group * panels_ + result / kTileCols) * panel_size() + row * width_, width_,
            panel_size()};
  }

 private:
  int64_t panel_size() const { return taps_ * sources_ * width_; }

  std::vector<int64_t> tap_offsets(const std::vector<Phase>& phases, int64_t kernel_width) const {
    std::vector<int64_t> offsets(taps_);
    int64_t placed = 0;
    for (const auto& [height, width] : phases) {
      for (int64_t y = 0; y < height.window.kernel; ++y) {
        for (int64_t x = 0; x < width.window.kernel; ++x) {
          const int64_t tap =
              (height.first_tap + y * height.tap_step) * kernel_width + width.first_tap + x * width.tap_step;
          offsets[tap] = placed++ * sources_ * width_;
        }
      }
    }
    return offsets;
  }

  void pack_panel(const WeightView& view, const float* from, int64_t columns, const int64_t* offsets, float* to) const {
    if (taps_ == 1) {
      pack_rows({from, view.source_stride, view.result_stride}, sources_, columns, to, width_);
      return;
    }
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t lanes = std::min<int64_t>(kLanes, columns - column);
      for (int64_t source = 0; source < sources_; ++source) {
        const float* filters = from + source * view.source_stride + column * view.result_stride;
        float* row = to + source * width_ + column;
        for (int64_t tap = 0; tap < taps_; tap += kLanes) {
          const int64_t count = std::min<int64_t>(kLanes, taps_ - tap);
          Vec vectors[kLanes];
          if (lanes == kLanes) {
            load_taps(filters + tap, view.result_stride, kLanes, count, vectors);
          } else {
            load_taps(filters + tap, view.result_stride, lanes, count, vectors);
          }
          for (int64_t i = 0; i < count; ++i) store(row + offsets[tap + i], vectors[i]);
        }
      }
    }
  }

  int64_t sources_;
  int64_t results_;
  int64_t taps_;
  int64_t width_;
  int64_t panels_;
  Scratch data_;
};

struct Images {
  int64_t batch;
  int64_t groups;
  const float* source;
  const float* bias;
  float* result;
};

// Some pixels of one phase, and some result channels of one group.
struct Region {
  int64_t group;
  int64_t first_pixel;
  int64_t pixels;
  int64_t first_channel;
  int64_t channels;
};

void scatter_pixels(const Phase& phase, const Region& region, const float* from, int64_t from_stride, float* to,
                    int64_t pixel_stride) {
  const auto& [height, width] = phase;
  for (int64_t done = 0; done < region.pixels;) {
    const int64_t line = (region.first_pixel + done) / width.window.output;
    const int64_t x = (region.first_pixel + done) % width.window.output;
    const int64_t row =
        line / height.window.output * height.size + height.start + line % height.window.output * height.step;
    float* pixel = to + (row * width.size + width.start + x * width.step) * pixel_stride;
    const int64_t end = std::min(region.pixels, done + width.window.output - x);
    for (; done < end; ++done, pixel += width.step * pixel_stride) {
      std::copy_n(from + done * from_stride, region.channels, pixel);
    }
  }
}

void compute_region(const Images& images, const PackedWeights& weights, const Phase& phase, int64_t first_weight_row,
                    const Region& region) {
  const Patches patches{.source = images.source + region.group * weights.sources(),
                        .pixel_stride = images.groups * weights.sources(),
                        .channels = weights.sources(),
                        .batch = images.batch,
                        .height = phase.height.window,
                        .width = phase.width.window};
  const int64_t channel = region.group * weights.results() + region.first_channel;
  const int64_t pixel_stride = images.groups * weights.results();
  const int64_t depth_block = even_piece(patches.depth(), kDepthBlock, kLanes);
  const bool gathers = !patches.are_pixels();
  const bool scatters = phase.height.step != 1 || phase.width.step != 1;
  const Scratch gathered = gathers ? floats(region.pixels * patch_stride(depth_block)) : Scratch();
  const Scratch sums = scatters ? floats(region.pixels * patch_stride(region.channels)) : Scratch();

  Block block{.rows = region.pixels, .columns = region.channels};
  block.c = scatters ? sums.as<float>() : images.result + region.first_pixel * pixel_stride + channel;
  block.c_stride = scatters ? patch_stride(region.channels) : pixel_stride;
  for (int64_t begin = 0; begin < patches.depth(); begin += depth_block) {
    block.depth = std::min(depth_block, patches.depth() - begin);
    block.a = patches.matrix(region.first_pixel, region.pixels, begin, begin + block.depth, gathered.as<float>());
    block.b = weights.from(region.group, first_weight_row + begin, region.first_channel);
    block.accumulate = begin > 0;
    block.bias = begin == 0 && images.bias != nullptr ? images.bias + channel : nullptr;
    multiply_block(block);
  }
  if (scatters) scatter_pixels(phase, region, block.c, block.c_stride, images.result + channel, pixel_stride);
}

void run_phase(const Images& images, const PackedWeights& weights, const Phase& phase, int64_t first_weight_row) {
  const int64_t pixels = images.batch * phase.height.window.output * phase.width.window.output;
  if (pixels == 0) return;
  constexpr int64_t kFewestPixels = 4 * kTileRows;
  const int64_t depth = phase.taps() * weights.sources();
  const int64_t wanted = wanted_tasks(pixels * depth * weights.results() * images.groups);
  const int64_t channel_block = even_piece(weights.results(), kChannelBlock, kTileCols);
  const int64_t channel_blocks = ceil_div(weights.results(), channel_block);
  const int64_t share = ceil_div(pixels, ceil_div(wanted, images.groups * channel_blocks));
  const int64_t most_pixels = half_of_l2_floats() / std::max(std::min(depth, kDepthBlock), channel_block);
  const int64_t pixel_block = even_piece(pixels, std::max(std::min(share, most_pixels), kFewestPixels), kTileRows);
  const int64_t pixel_blocks = ceil_div(pixels, pixel_block);

  parallel_tasks(images.groups * channel_blocks * pixel_blocks, [&](int64_t task) {
    const int64_t first_pixel = task % pixel_blocks * pixel_block;
    const int64_t first_channel = task / pixel_blocks % channel_blocks * channel_block;
    compute_region(images, weights, phase, first_weight_row,
                   {.group = task / pixel_blocks / channel_blocks,
                    .first_pixel = first_pixel,
                    .pixels = std::min(pixel_block, pixels - first_pixel),
                    .first_channel = first_channel,
                    .channels = std::min(channel_block, weights.results() - first_channel)});
  });
}

void fill_with_bias(int64_t pixels, int64_t channels, const float* bias, float* to) {
  constexpr int64_t kGrain = 32768;
  parallel_for(pixels, ceil_div(kGrain, channels), [&](int64_t begin, int64_t end) {
    if (bias == nullptr) {
      std::fill(to + begin * channels, to + end * channels, 0.0F);
      return;
    }
    for (int64_t pixel = begin; pixel < end; ++pixel) std::copy_n(bias, channels, to + pixel * channels);
  });
}

// Turns sums ordered by tap and then channel into filters.
void store_filters(const float* sums, int64_t channels, int64_t taps, float* to) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, channels - channel);
    for (int64_t tap = 0; tap < taps; tap += kLanes) {
      const int64_t count = std::min<int64_t>(kLanes, taps - tap);
      Vec vectors[kLanes];
      for (int64_t i = 0; i < count; ++i) vectors[i] = load(sums + (tap + i) * channels + channel);
      store_taps(to + channel * taps + tap, taps, lanes, count, vectors);
    }
  }
}

// Sums the gradients' channels times the patches over pixels [begin, end), into filters `filter_stride` apart.
void sum_filters(const Patches& gradients, const Patches& patches, int64_t begin, int64_t end, float* filters,
                 int64_t filter_stride) {
  constexpr int64_t kPixelChunk = 128;
  // Wider pixels, read in place, would crowd into few cache sets.
  constexpr int64_t kWidestUncopied = 32;
  const int64_t taps = patches.height.kernel * patches.width.kernel;
  const int64_t outputs = gradients.channels;
  const int64_t stride = patch_stride(patches.depth());
  const int64_t chunk = even_piece(end - begin, std::clamp<int64_t>(half_of_l2_floats() / stride, 16, kPixelChunk));
  const bool copies_left = gradients.pixel_stride > kWidestUncopied;
  const bool copies_right =
      !patches.are_pixels() || patches.pixel_stride > kWidestUncopied || patches.channels % kLanes != 0;
  const Scratch left = floats(chunk * patch_stride(outputs));
  const Scratch right = floats(chunk * stride);
  const Scratch sums = taps > 1 ? floats(outputs * stride) : Scratch();
  // Whole vectors of each row are multiplied, and stale bits past its end could be slow denormals.
  for (int64_t row = 0; row < chunk; ++row) store(right.as<float>() + row * stride + patches.depth() - 1, Vec{});
  for (int64_t pixel = begin; pixel < end; pixel += chunk) {
    const int64_t count = std::min(chunk, end - pixel);
    const MatrixView a = gradients.matrix(pixel, count, 0, outputs, copies_left ? left.as<float>() : nullptr);
    const MatrixView b = patches.matrix(pixel, count, 0, patches.depth(), copies_right ? right.as<float>() : nullptr);
    const int64_t columns = taps > 1 ? round_up(patches.depth(), kLanes) : patches.depth();
    multiply_block({.rows = outputs,
                    .columns = columns,
                    .depth = count,
                    .a = a.transposed(),
                    .b = {.data = b.data, .row_stride = b.row_stride},
                    .c = taps > 1 ? sums.as<float>() : filters,
                    .c_stride = taps > 1 ? stride : filter_stride,
                    .accumulate = pixel > begin});
  }
  if (taps == 1) return;
  for (int64_t output = 0; output < outputs; ++output) {
    store_filters(sums.as<float>() + output * stride, patches.channels, taps, filters + output * filter_stride);
  }
}

}  // namespace

void forward(const Window& window, const float* x, const float* weight, const float* bias, float* y) {
  const Phase phase{{.window = window.height, .size = window.height.output},
                    {.window = window.width, .size = window.width.output}};
  const PackedWeights packed(window, forward_view(window, weight), {phase});
  run_phase({window.batch, window.groups, x, bias, y}, packed, phase, 0);
}

void input_grad(const Window& window, const float* dy, const float* weight, const float* bias, float* dx) {
  const std::vector<Phase> phases = backward_phases(window);
  const PackedWeights packed(window, backward_view(window, weight), phases);
  if (std::ssize(phases) < window.height.stride * window.width.stride) {
    fill_with_bias(window.batch * window.height.input * window.width.input, window.in_channels, bias, dx);
  }
  int64_t first_weight_row = 0;
  for (const Phase& phase : phases) {
    run_phase({window.batch, window.groups, dy, bias, dx}, packed, phase, first_weight_row);
    first_weight_row += phase.taps() * packed.sources();
  }
}

void weight_grad(const Window& window, const float* x, const float* dy, float* dweight) {
  const int64_t inputs = window.in_channels / window.groups;
  const int64_t outputs = window.out_channels / window.groups;
  const int64_t taps = window.height.kernel * window.width.kernel;
  const int64_t pixels = window.batch * window.height.output * window.width.output;
  const int64_t size = window.out_channels * inputs * taps;

  constexpr int64_t kOutputBlock = 22 * kTileRows;
  const int64_t most_inputs = std::clamp<int64_t>(kDepthBlock / taps, 1, kChannelBlock);
  const int64_t input_block = std::min(inputs, even_piece(inputs, most_inputs, kLanes));
  const int64_t output_block = even_piece(outputs, kOutputBlock, kTileRows);
  const int64_t input_blocks = ceil_div(inputs, input_block);
  const int64_t output_blocks = ceil_div(outputs, output_block);
  const int64_t blocks = window.groups * output_blocks * input_blocks;
  constexpr int64_t kSmallestSlice = 256;
  const int64_t slices = std::min(ceil_div(wanted_tasks(pixels * size), blocks), ceil_div(pixels, kSmallestSlice));

  const SlicedSum sum(dweight, size, slices);
  parallel_tasks(slices * blocks, [&](int64_t task) {
    const int64_t slice = task / blocks;
    const int64_t group = task % blocks / input_blocks / output_blocks;
    const int64_t output = task / input_blocks % output_blocks * output_block;
    const int64_t input = task % input_blocks * input_block;
    const Patches gradients{.source = dy + group * outputs + output,
                            .pixel_stride = window.out_channels,
                            .channels = std::min(output_block, outputs - output),
                            .batch = 1,
                            .height = {},
                            .width = {.input = pixels, .output = pixels}};
    const Patches patches{.source = x + group * inputs + input,
                          .pixel_stride = window.in_channels,
                          .channels = std::min(input_block, inputs - input),
                          .batch = window.batch,
                          .height = window.height,
                          .width = window.width};
    sum_filters(gradients, patches, pixels * slice / slices, pixels * (slice + 1) / slices,
                sum.slice(slice) + ((group * outputs + output) * inputs + input) * taps, inputs * taps);
  });
  sum.add_up();
}

}  // namespace sampan::cpu::isa::direct
