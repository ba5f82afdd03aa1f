#include "backends/cpu/convolution_float64.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/blas.h"
#include "backends/cpu/scratch_vector.h"
#include "core/thread_pool.h"

namespace sampan::cpu::float64 {
namespace {

using Buffer = ScratchVector<double>;

// One group's share of a window. A patch lists the group's input channels at each tap in turn.
class Groups {
 public:
  explicit Groups(const Window& window)
      : inputs(window.in_channels / window.groups),
        outputs(window.out_channels / window.groups),
        taps(window.height.kernel * window.width.kernel),
        depth(inputs * taps),
        band(std::min(std::clamp<int64_t>((1 << 16) / std::max(depth, outputs), 64, 1024), output_pixels(window))),
        window_(window) {}

  // How many items of that many output pixels are worth a thread.
  int64_t grain(int64_t pixels) const { return 1 + (1 << 17) / (pixels * depth * window_.out_channels); }

  // Calls `visit(index in the weight, index in filters that are ordered as patches are)`.
  template <class Visit>
  void for_each_weight(Visit visit) const {
    for (int64_t first = 0; first < window_.out_channels * depth; first += depth) {
      for (int64_t i = 0; i < inputs; ++i) {
        for (int64_t tap = 0; tap < taps; ++tap) visit(first + i * taps + tap, first + tap * inputs + i);
      }
    }
  }

  Buffer filters(const double* weight) const {
    Buffer packed(window_.out_channels * depth);
    for_each_weight([&](int64_t from, int64_t to) { packed[to] = weight[from]; });
    return packed;
  }

  // Calls `visit(first pixel, count, sources)` for bands of the output pixels [begin, end). `sources` has the offset in
  // x of what each tap of each pixel reads, or -1 in the padding.
  template <class Visit>
  void for_each_band(int64_t begin, int64_t end, Visit visit) const {
    const WindowAxis &height = window_.height, &width = window_.width;
    std::vector<int64_t> sources;
    for (int64_t first = begin; first < end; first += band) {
      const int64_t count = std::min(band, end - first);
      sources.resize(count * taps);
      int64_t* next = sources.data();
      for (int64_t pixel = first; pixel < first + count; ++pixel) {
        const int64_t line = pixel / width.output, image = line / height.output;
        for (int64_t down = 0; down < height.kernel; ++down) {
          const int64_t row = tap_position(height, line - image * height.output, down);
          for (int64_t across = 0; across < width.kernel; ++across) {
            const int64_t column = tap_position(width, pixel - line * width.output, across);
            const int64_t source = (image * height.input + row) * width.input + column;
            *next++ = row < 0 || column < 0 ? -1 : source * window_.in_channels;
          }
        }
      }
      visit(first, count, sources);
    }
  }

  void gather(const double* x, int64_t group, const std::vector<int64_t>& sources, double* patches) const {
    x += group * inputs;
    for (const int64_t source : sources) {
      if (inputs == 1) {
        *patches++ = source < 0 ? 0 : x[source];
      } else {
        patches = source < 0 ? std::fill_n(patches, inputs, 0.0) : std::copy_n(x + source, inputs, patches);
      }
    }
  }

  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t depth;
  int64_t band;

 private:
  Window window_;
};

DenseProduct::Factor factor(const double* data, int64_t stride, bool transposed = false) {
  return {reinterpret_cast<const std::byte*>(data), stride, transposed};
}

void product(int64_t rows, int64_t columns, int64_t depth, DenseProduct::Factor a, DenseProduct::Factor b, Buffer& c) {
  multiply({DType::kFloat64, rows, columns, depth, a, b, reinterpret_cast<std::byte*>(c.data())});
}

}  // namespace

void forward(const Window& window, const double* x, const double* weight, const double* bias, double* y) {
  const Groups g(window);
  const Buffer filters = g.filters(weight);
  parallel_for(output_pixels(window), g.grain(1), [&](int64_t begin, int64_t end) {
    Buffer patches(g.band * g.depth), sums(g.band * g.outputs);
    g.for_each_band(begin, end, [&](int64_t first, int64_t count, const std::vector<int64_t>& sources) {
      for (int64_t group = 0, channel = 0; group < window.groups; ++group, channel += g.outputs) {
        g.gather(x, group, sources, patches.data());
        product(count, g.outputs, g.depth, factor(patches.data(), g.depth),
                factor(&filters[channel * g.depth], g.depth, true), sums);
        for (int64_t pixel = 0; pixel < count; ++pixel) {
          double* results = y + (first + pixel) * window.out_channels + channel;
          for (int64_t o = 0; o < g.outputs; ++o) {
            results[o] = sums[pixel * g.outputs + o] + (bias != nullptr ? bias[channel + o] : 0);
          }
        }
      }
    });
  });
}

// Tasks take whole images, so that no two add to the same element.
void input_grad(const Window& window, const double* y, const double* weight, const double* bias, double* x) {
  const Groups g(window);
  const Buffer filters = g.filters(weight);
  const int64_t area = output_pixels(window) / window.batch, input_area = input_pixels(window) / window.batch;
  parallel_for(window.batch, g.grain(area), [&](int64_t begin, int64_t end) {
    fill_pixels((end - begin) * input_area, window.in_channels, bias, x + begin * input_area * window.in_channels);
    Buffer patches(g.band * g.depth);
    g.for_each_band(begin * area, end * area, [&](int64_t first, int64_t count, const std::vector<int64_t>& sources) {
      for (int64_t group = 0, channel = 0; group < window.groups; ++group, channel += g.outputs) {
        product(count, g.depth, g.outputs, factor(y + first * window.out_channels + channel, window.out_channels),
                factor(&filters[channel * g.depth], g.depth), patches);
        const double* terms = patches.data();
        for (const int64_t source : sources) {
          for (int64_t i = 0; source >= 0 && i < g.inputs; ++i) x[source + group * g.inputs + i] += terms[i];
          terms += g.inputs;
        }
      }
    });
  });
}

void weight_grad(const Window& window, const double* x, const double* y, double* weight) {
  const Groups g(window);
  const int64_t pixels = output_pixels(window), size = window.out_channels * g.depth;
  const int64_t tasks = std::clamp<int64_t>(pixels / std::max(g.grain(1), g.band), 1, thread_count());
  Buffer totals(tasks * size);
  parallel_tasks(tasks, [&](int64_t task) {
    Buffer patches(g.band * g.depth), sums(g.outputs * g.depth);
    const auto add_band = [&](int64_t first, int64_t count, const std::vector<int64_t>& sources) {
      for (int64_t group = 0, channel = 0; group < window.groups; ++group, channel += g.outputs) {
        g.gather(x, group, sources, patches.data());
        product(g.outputs, g.depth, count, factor(y + first * window.out_channels + channel, window.out_channels, true),
                factor(patches.data(), g.depth), sums);
        double* total = &totals[task * size + channel * g.depth];
        for (const double sum : sums) *total++ += sum;
      }
    };
    g.for_each_band(pixels * task / tasks, pixels * (task + 1) / tasks, add_band);
  });
  for (int64_t i = size; i < tasks * size; ++i) totals[i % size] += totals[i];
  g.for_each_weight([&](int64_t to, int64_t from) { weight[to] = totals[from]; });
}

}  // namespace sampan::cpu::float64
