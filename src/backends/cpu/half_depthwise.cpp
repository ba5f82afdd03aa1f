#include "backends/cpu/half_depthwise.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/image_table.h"
#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kBandFloats = 1 << 16;

int64_t reach_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation; }

// Some rows of one image, as a convolution of their own.
struct Band {
  Window window;
  // The rows in half precision, and room for them in float32.
  Tensor x, y, wide_x, wide_y;
};

// Calls `run(task, band)` for every band. Each task has its own run of them.
void for_each_band(const Window& window, const Tensor& x, const Tensor& y, int64_t tasks,
                   FunctionRef<void(int64_t, const Band&)> run) {
  const WindowAxis& height = window.height;
  const int64_t x_row = window.width.input * window.in_channels, y_row = window.width.output * window.out_channels;
  const int64_t rows = std::min(height.output, std::max<int64_t>(kBandFloats / (x_row * height.stride), 4));
  const int64_t per_image = (height.output + rows - 1) / rows, count = window.batch * per_image;
  const auto room = [&](int64_t floats) {
    Tensor wide = make_tensor({{floats}, DType::kFloat32}, x.device());
    allocate(wide);
    return wide;
  };
  const auto part = [](const Tensor& whole, int64_t first, int64_t size) {
    return restride(whole, {size}, {1}, first);
  };
  parallel_tasks(tasks, [&](int64_t task) {
    const Tensor wide_x = room(std::min(height.input, (rows - 1) * height.stride + reach_of(height) + 1) * x_row);
    const Tensor wide_y = room(rows * y_row);
    for (int64_t index = count * task / tasks; index < count * (task + 1) / tasks; ++index) {
      const int64_t image = index / per_image, first = index % per_image * rows;
      const int64_t top = first * height.stride - height.pad, first_read = std::max<int64_t>(top, 0);
      Window band = window;
      band.batch = 1;
      band.height.output = std::min(rows, height.output - first);
      band.height.pad = first_read - top;
      band.height.input =
          std::min(height.input, top + (band.height.output - 1) * height.stride + reach_of(height) + 1) - first_read;
      const int64_t x_size = band.height.input * x_row, y_size = band.height.output * y_row;
      run(task,
          {band, part(x, (image * height.input + first_read) * x_row, x_size),
           part(y, (image * height.output + first) * y_row, y_size), part(wide_x, 0, x_size), part(wide_y, 0, y_size)});
    }
  });
}

int64_t tasks_for(const Tensor& x) { return std::clamp<int64_t>(x.numel() / kBandFloats, 1, thread_count()); }

}  // namespace

bool splits_into_bands(const Window& window) {
  const WindowAxis& height = window.height;
  return height.pad >= 0 && window.width.pad >= 0 && height.pad <= reach_of(height) &&
         (height.output - 1) * height.stride - height.pad < height.input;
}

void half_depthwise_forward(const Window& window, const Tensor& x, const float* weight, const float* bias,
                            const Tensor& y) {
  for_each_band(window, x, y, tasks_for(x), [=](int64_t /*task*/, const Band& band) {
    copy(band.x, band.wide_x);
    isa_kernels().image->depthwise_forward(band.window, data_of<float>(band.wide_x), weight, bias,
                                           data_of<float>(band.wide_y));
    copy(band.wide_y, band.y);
  });
}

void half_depthwise_weight_grad(const Window& window, const Tensor& x, const Tensor& y, float* weight) {
  const int64_t tasks = tasks_for(x), size = window.out_channels * window.height.kernel * window.width.kernel;
  // For each task, its sums and then one band's.
  std::vector<float> sums(static_cast<size_t>(2 * tasks * size));
  for_each_band(window, x, y, tasks, [&](int64_t task, const Band& band) {
    float* total = sums.data() + 2 * task * size;
    copy(band.x, band.wide_x);
    copy(band.y, band.wide_y);
    isa_kernels().image->depthwise_weight_grad(band.window, data_of<float>(band.wide_x), data_of<float>(band.wide_y),
                                               total + size);
    std::transform(total, total + size, total + size, total, std::plus());
  });
  std::fill_n(weight, size, 0.0F);
  for (int64_t task = 0; task < tasks; ++task) {
    std::transform(weight, weight + size, sums.data() + 2 * task * size, weight, std::plus());
  }
}

}  // namespace sampan::cpu
