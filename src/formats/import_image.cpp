// Operations that resample images, or move their pixels.
#include "formats/import_image.h"

#include <array>

#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/resample.h"

namespace sampan::formats {
namespace {

// Of the five ways to give the size, an operand wins over an attribute and a size operand over a scale.
Tensor resized(const Use& op, SampleMode mode, bool antialias = false) {
  InterpolateOptions options{.mode = mode, .align_corners = op.flag("align_corners"), .antialias = antialias};
  if (mode == SampleMode::kLinear) options.align_mode = op.integer("align_mode");
  if (op.has(2) || op.has(1)) {
    options.size = op.sizes(op.has(2) ? 2 : 1);
  } else if (op.has(3)) {
    for (const double scale : to_vector<double>(op.constant(3, DType::kFloat64))) options.scales.push_back(scale);
  } else {
    for (const Scalar& scale : op.numbers("scale")) options.scales.push_back(scale.real());
  }
  if (options.size.empty() && options.scales.empty()) {
    for (const char* attribute : {"out_d", "out_h", "out_w"}) options.size.push_back(op.integer(attribute));
    while (options.size.size() > std::max(op.input().rank() - 2, 1)) options.size.erase(options.size.begin());
  }
  return in_layout(op, interpolate(image_of(op), options));
}

template <SampleMode kMode>
Tensor import_interpolation(const Use& op) {
  return resized(op, kMode);
}

Tensor interpolate_antialiased(const Use& op) {
  return resized(op, static_cast<SampleMode>(op.choice("interp_method", {"nearest", "bilinear", "bicubic"})), true);
}

Tensor import_grid_sample(const Use& op) {
  return grid_sample(op.input(0), op.input(1),
                     {.mode = static_cast<SampleMode>(op.choice("mode", {"nearest", "bilinear"})),
                      .padding = static_cast<GridPadding>(op.choice("padding_mode", {"zeros", "border", "reflection"})),
                      .align_corners = op.flag("align_corners")});
}

Tensor affine_grid(const Use& op) {
  const Tensor& theta = op.input();
  const Shape size = op.sizes(1);
  check(theta.rank() == 3 && (size.size() == 4 || size.size() == 5), "affine_grid", "theta is ", theta.shape(),
        " and the output's shape is ", size);
  Shape grid(size.begin() + 2, size.end());
  Tensors coordinates;
  for (int axis = grid.size() - 1; axis >= 0; --axis) {
    Shape line(grid.size(), 1);
    const Size count = line[axis] = grid[axis];
    const Tensor twice = reshape(iota(count, theta.dtype()), line) * 2;
    coordinates.push_back(
        broadcast_to(op.flag("align_corners") ? twice / max(count - 1, 1) - 1 : (twice + 1) / count - 1, grid));
  }
  coordinates.push_back(ones(grid, theta.dtype()));
  const Tensor points = matmul(flatten(stack(coordinates, -1), 0, -2), theta, false, true);
  grid.push_back(theta.size(1));
  grid.insert(grid.begin(), theta.size(0));
  return reshape(points, grid);
}

// The batch, channels, height and width.
std::array<Size, 4> sizes_of(const char* name, const Tensor& x) {
  check(x.rank() == 4, name, "x is ", x.shape(), "; it needs four axes");
  return {x.size(0), x.size(1), x.size(2), x.size(3)};
}

Tensor pixel_shuffle(const Use& op) {
  const Tensor x = image_of(op);
  const auto [batch, depth, height, width] = sizes_of("pixel_shuffle", x);
  const Size factor = op.integer("upscale_factor"), channels = depth / (factor * factor);
  const Tensor blocks = transpose(reshape(x, {batch, channels, factor, factor, height, width}), {0, 1, 4, 2, 5, 3});
  return in_layout(op, reshape(blocks, {batch, channels, height * factor, width * factor}));
}

Tensor pixel_unshuffle(const Use& op) {
  const Tensor x = image_of(op);
  const auto [batch, channels, rows, columns] = sizes_of("pixel_unshuffle", x);
  const Size factor = op.integer("downscale_factor"), height = rows / factor, width = columns / factor;
  const Tensor blocks = transpose(reshape(x, {batch, channels, height, factor, width, factor}), {0, 1, 3, 5, 2, 4});
  return in_layout(op, reshape(blocks, {batch, channels * factor * factor, height, width}));
}

Tensor channel_shuffle(const Use& op) {
  const Tensor x = image_of(op);
  const auto [batch, channels, height, width] = sizes_of("channel_shuffle", x);
  const Size groups = op.integer(op.has("groups") ? "groups" : "group");
  return in_layout(op,
                   reshape(swap_axes(reshape(x, {batch, groups, channels / groups, height, width}), 1, 2), x.shape()));
}

// The batch holds clips of `seg_num` frames. A share of the channels comes from the frame before, and one from the
// next.
Tensor temporal_shift(const Use& op) {
  const Tensor x = image_of(op);
  const auto [batch, channels, height, width] = sizes_of("temporal_shift", x);
  const Size frames = op.integer("seg_num");
  const auto share = [&, all = static_cast<float>(channels.value())](float parts) {
    return Scalar(all * parts * static_cast<float>(op.real("shift_ratio"))).integer();
  };
  const Tensor clips = reshape(x, {batch / frames, frames, channels, height, width});
  const Tensor padded = pad(clips, {0, 1, 0, 0, 0}, {0, 1, 0, 0, 0});
  const Tensors parts{slice(padded, {{1, 0, -2}, {2, 0, share(1)}}), slice(padded, {{1, 2}, {2, share(1), share(2)}}),
                      slice(clips, 2, share(2), Range::kEnd)};
  return in_layout(op, reshape(concat(parts, 2), x.shape()));
}

// The windows of unfold and fold on a padded image.
struct Windows {
  Windows(const Use& op, Size height, Size width) {
    const Ints kernel = op.integers("kernel_sizes"), stride = op.integers("strides");
    const Ints dilation = op.integers("dilations"), padding = op.integers("paddings");
    check(kernel.size() == 2 && stride.size() == 2 && dilation.size() == 2 && padding.size() == 4, "unfold",
          "it needs two kernel sizes, strides and dilations, and four paddings");
    before = {0, 0, padding[0], padding[1]};
    after = {0, 0, padding[2], padding[3]};
    padded = {height + padding[0] + padding[2], width + padding[1] + padding[3]};
    const auto along = [&](int axis) {
      const Size count = (padded[axis] - (Size(kernel[axis]) - 1) * dilation[axis] - 1) / stride[axis] + 1;
      return unsqueeze(iota(kernel[axis]) * dilation[axis], {1}) + iota(count) * stride[axis];
    };
    positions = flatten(flatten(unsqueeze(along(0), {1, 3}) * padded[1] + unsqueeze(along(1), {1}), 2), 0, 1);
  }

  Shape before;
  Shape after;
  Shape padded;
  // Of the flattened image, as [places in a window, windows].
  Tensor positions;
};

Tensor unfold(const Use& op) {
  const auto [batch, channels, height, width] = sizes_of("unfold", op.input());
  const Windows windows(op, height, width);
  return flatten(index_select(flatten(pad(op.input(), windows.before, windows.after), 2), windows.positions, 2), 1, 2);
}

Tensor fold(const Use& op) {
  const Tensor& x = op.input();
  const Ints size = op.integers("output_sizes");
  check(x.rank() == 3 && size.size() == 2, "fold", "x is ", x.shape(), " and output_sizes is ", size);
  const Windows windows(op, size[0], size[1]);
  const Size batch = x.size(0), places = windows.positions.size(0), channels = x.size(1) / places;
  const Tensor sums = index_add(zeros({batch, channels, element_count(windows.padded)}, x.dtype()), windows.positions,
                                reshape(x, {batch, channels, places, x.size(2)}), 2);
  const Size top = windows.before[2], left = windows.before[3];
  return slice(reshape(sums, {batch, channels, windows.padded[0], windows.padded[1]}),
               {{2, top, top + size[0]}, {3, left, left + size[1]}});
}

// Paddle writes a size that it did not know as a negative number.
Tensor unpool(const Use& op) {
  const Tensor& x = op.input();
  const Shape given = op.has(2) ? op.sizes(2) : Shape(op.integers("output_size"));
  const Ints kernel = op.integers("ksize"), stride = op.integers("strides");
  const Ints padding = op.integers(op.has("padding") ? "padding" : "paddings");
  const int axes = x.rank() - 2;
  check(axes > 0 && given.size() == axes && kernel.size() == axes && stride.size() == axes && padding.size() == axes,
        "unpool", "x is ", x.shape(), ", which does not fit the output's size ", given, " and the window ", kernel);
  Shape shape{x.size(0), x.size(1)};
  for (int i = 0; i < axes; ++i) {
    const Size least = (x.size(i + 2) - 1) * stride[i] + kernel[i] - Size(padding[i]) * 2;
    shape.push_back(known_less(given[i], 1) ? least : given[i]);
  }
  const Tensor blank = flatten(zeros(shape, x.dtype()), 2);
  return reshape(put_along_axis(blank, flatten(op.input(1), 2), flatten(x, 2), 2, Combine::kAssign, "unpool"), shape);
}

constexpr ImportRule kRules[] = {
    {"nearest_interp", import_interpolation<SampleMode::kNearest>},
    {"linear_interp", import_interpolation<SampleMode::kLinear>},
    {"bilinear_interp", import_interpolation<SampleMode::kLinear>},
    {"trilinear_interp", import_interpolation<SampleMode::kLinear>},
    {"bicubic_interp", import_interpolation<SampleMode::kCubic>},
    {"interp_antialias", interpolate_antialiased},
    {"affine_grid", affine_grid},
    {"grid_sample", import_grid_sample},

    {"pixel_shuffle", pixel_shuffle},
    {"pixel_unshuffle", pixel_unshuffle},
    {"channel_shuffle", channel_shuffle},
    {"shuffle_channel", channel_shuffle},
    {"temporal_shift", temporal_shift},
    {"unfold", unfold},
    {"fold", fold},
    {"unpool", unpool},
    {"unpool3d", unpool},
};

}  // namespace

std::span<const ImportRule> image_imports() { return kRules; }

}  // namespace sampan::formats
