// Operations that resample images, or move their pixels.
#include "formats/import_image.h"

#include <array>

#include "sampan/ops/patches.h"
#include "sampan/ops/resample.h"
#include "sampan/ops/view.h"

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

Tensor import_affine_grid(const Use& op) { return affine_grid(op.input(), op.sizes(1), op.flag("align_corners")); }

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

Tensor import_temporal_shift(const Use& op) {
  return in_layout(op, temporal_shift(image_of(op), op.integer("seg_num"), op.real("shift_ratio")));
}

PatchOptions patch_options(const Use& op) {
  return {op.integers("kernel_sizes"), op.integers("strides"), op.integers("paddings"), op.integers("dilations")};
}

Tensor unfold(const Use& op) { return unfold_patches(op.input(), patch_options(op)); }
Tensor fold(const Use& op) { return fold_patches(op.input(), Shape(op.integers("output_sizes")), patch_options(op)); }

// Paddle writes a size that it did not know as a negative number.
Tensor unpool(const Use& op) {
  const Tensor& x = op.input();
  const Shape given = op.has(2) ? op.sizes(2) : Shape(op.integers("output_size"));
  const Ints kernel = op.integers("ksize"), stride = op.integers("strides");
  const Ints padding = op.integers(op.has("padding") ? "padding" : "paddings");
  const int axes = x.rank() - 2;
  check(axes > 0 && given.size() == axes && kernel.size() == axes && stride.size() == axes && padding.size() == axes,
        "unpool", "x is ", x.shape(), ", which does not fit the output's size ", given, " and the window ", kernel);
  Shape size;
  for (int i = 0; i < axes; ++i) {
    const Size least = (x.size(i + 2) - 1) * stride[i] + kernel[i] - Size(padding[i]) * 2;
    size.push_back(known_less(given[i], 1) ? least : given[i]);
  }
  return max_unpool(x, op.input(1), size);
}

constexpr ImportRule kRules[] = {
    {"nearest_interp", import_interpolation<SampleMode::kNearest>},
    {"linear_interp", import_interpolation<SampleMode::kLinear>},
    {"bilinear_interp", import_interpolation<SampleMode::kLinear>},
    {"trilinear_interp", import_interpolation<SampleMode::kLinear>},
    {"bicubic_interp", import_interpolation<SampleMode::kCubic>},
    {"interp_antialias", interpolate_antialiased},
    {"affine_grid", import_affine_grid},
    {"grid_sample", import_grid_sample},

    {"pixel_shuffle", pixel_shuffle},
    {"pixel_unshuffle", pixel_unshuffle},
    {"channel_shuffle", channel_shuffle},
    {"shuffle_channel", channel_shuffle},
    {"temporal_shift", import_temporal_shift},
    {"unfold", unfold},
    {"fold", fold},
    {"unpool", unpool},
    {"unpool3d", unpool},
};

}  // namespace

std::span<const ImportRule> image_imports() { return kRules; }

}  // namespace sampan::formats
