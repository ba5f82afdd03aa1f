#include "backends/cpu/isa/convolution_direct.h"

#include <algorithm>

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
