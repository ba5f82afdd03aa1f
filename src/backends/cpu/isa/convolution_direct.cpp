#include "backends/cpu/isa/convolution_direct.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/lanes.h"
#include "backends/cpu/isa/shares.h"

namespace sampan::cpu::isa::direct {
namespace {

constexpr int64_t kDepthBlock = 640;
constexpr int64_t kChannelBlock = 256;

// The outputs along an axis whose taps all lie inside the input.
Range inner_outputs(const WindowAxis& axis) {
  if (axis.kernel == 0) return {0, axis.output};
  const int64_t first = std::min(axis.output, ceil_div(std::max<int64_t>(axis.pad, 0), axis.stride));
  const int64_t room = axis.input + axis.pad - (axis.kernel - 1) * axis.dilation;
  return {first, std::clamp(ceil_div(room, axis.stride), first, axis.output) - first};
}

// A task is a block of pixels and a slice of the panels of all groups.
struct Plan {
  explicit Plan(const Pass& pass);

  const Pass& pass;
  int64_t depth;
  int64_t depth_block;
  int64_t pixel_stride;
  int64_t channel_stride;
  int64_t image_stride;
  Range inner_rows;
  Range inner_columns;
  // Of each value of a patch, from its first: where it lies, and in a copy.
  std::vector<int64_t> offsets;
  std::vector<int64_t> copy_offsets;
  bool fetches_filters;
  int64_t threads;
  int64_t panels;
  int64_t panel_slice;
  int64_t pixel_block;
  int64_t pixel_blocks;
};

Plan::Plan(const Pass& pass)
    : pass(pass),
      depth(pass.taps() * pass.filters.sources()),
      depth_block(even_piece(std::max<int64_t>(depth, 1), kDepthBlock, kLanes)),
      pixel_stride(pass.plane_stride > 0 ? 1 : pass.window.in_channels),
      channel_stride(std::max<int64_t>(pass.plane_stride, 1)),
      inner_rows(inner_outputs(pass.window.height)),
      inner_columns(inner_outputs(pass.window.width)),
      offsets(depth),
      copy_offsets(depth_block) {
  const Window& window = pass.window;
  const auto& height = window.height;
  const auto& width = window.width;
  image_stride = window.in_channels * (pass.plane_stride > 0 ? pass.plane_stride : height.input * width.input);
  const int64_t sources = pass.filters.sources();
  for (int64_t tap = 0; tap < pass.taps(); ++tap) {
    const int64_t pixel = tap / width.kernel * height.dilation * width.input + tap % width.kernel * width.dilation;
    for (int64_t i = 0; i < sources; ++i) offsets[tap * sources + i] = pixel * pixel_stride + i * channel_stride;
  }
  std::iota(copy_offsets.begin(), copy_offsets.end(), 0);

  const int64_t cache = cache_sizes().l2 / static_cast<int64_t>(sizeof(float));
  const int64_t pixels = pass.pixels();
  fetches_filters = window.out_channels * depth > cache / 16;
  threads = threads_for(pixels * (depth + kLanes) * window.out_channels);
  panels = window.groups * std::ssize(pass.filters.panels());
  int64_t slices = ceil_div(panels, kChannelBlock / pass.filters.panels()[0].width());
  int64_t blocks = ceil_div(pixels, std::clamp<int64_t>(cache / 3 / depth_block, 48, 240));
  // Threads share out the larger operand, so that each reads only a part of it.
  if (window.out_channels > pixels) slices = std::min(panels, round_up(slices, threads));
  if (slices * blocks % threads != 0) blocks = round_up(blocks, threads);
  panel_slice = ceil_div(panels, slices);
  pixel_block = round_up(ceil_div(pixels, blocks), pixels > 96 * blocks ? 2 * kRowUnit : kRowUnit);
  pixel_blocks = ceil_div(pixels, pixel_block);
}

class Worker {
 public:
  explicit Worker(const Plan& plan) : plan_(plan), inner_(plan.pixel_block) {}

  void operator()(int64_t task, int64_t /*end*/) {
    const Range pixels = piece_of(plan_.pass.pixels(), plan_.pixel_block, task % plan_.pixel_blocks);
    sort_pixels(pixels);
    foresee_source(pixels.end());
    const std::span<const Panel> panels = plan_.pass.filters.panels();
    const auto count = std::ssize(panels);
    const Range slice = piece_of(plan_.panels, plan_.panel_slice, task / plan_.pixel_blocks);
    for (int64_t at = slice.first; at < slice.end();) {
      const int64_t taken = std::min(slice.end() - at, count - at % count);
      multiply(at / count, panels.subspan(at % count, taken));
      at += taken;
    }
  }

 private:
  struct Pixel {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  // Each line of results is the first to read a few rows of the source, which lie in one stretch. A task fetches its
  // share of the stretch of a line to come.
  void foresee_source(int64_t next_pixel) {
    const Pass& pass = plan_.pass;
    const auto& height = pass.window.height;
    const auto& width = pass.window.width;
    upcoming_source_ = {};
    if (plan_.fetches_filters || height.stride > height.kernel || width.stride > width.kernel) return;
    const int64_t line = next_pixel / width.output, step = height.stride * width.stride * plan_.pixel_stride;
    const int64_t row = line % height.output * height.stride - height.pad + (height.kernel - 1) * height.dilation + 1;
    const float* first = pass.x + line / height.output * plan_.image_stride + row * width.input * plan_.pixel_stride +
                         next_pixel % width.output * step;
    if (pass.plane_stride == 0) {
      upcoming_source_ = {first, plan_.pixel_block * step};
      return;
    }
    for (int64_t at = 0; at < plan_.pixel_block * step; at += kCacheLineFloats) {
      for (int64_t i = 0; i < pass.window.in_channels; ++i)
        __builtin_prefetch(first + i * pass.plane_stride + at, 0, 2);
    }
  }

  // Into those whose patches are read in place, and those that need a copy.
  void sort_pixels(Range pixels) {
    const Pass& pass = plan_.pass;
    const auto& height = pass.window.height;
    const auto& width = pass.window.width;
    const int64_t channels = pass.window.out_channels;
    const int64_t source_step = width.stride * plan_.pixel_stride, result_step = pass.columns.step * channels;
    inner_count_ = 0;
    outer_.clear();
    outer_pixels_.clear();
    for (int64_t at = pixels.first; at < pixels.end();) {
      const int64_t line = at / width.output, image = line / height.output, y = line % height.output;
      const int64_t begin = at % width.output, end = std::min(width.output, begin + pixels.end() - at);
      const int64_t source = image * plan_.image_stride +
                             ((y * height.stride - height.pad) * width.input - width.pad) * plan_.pixel_stride;
      const int64_t result_row = image * pass.rows.size + pass.rows.start + y * pass.rows.step;
      const int64_t result = (result_row * pass.columns.size + pass.columns.start) * channels;
      const bool is_inner = y >= plan_.inner_rows.first && y < plan_.inner_rows.end();
      const int64_t left = is_inner ? std::clamp(plan_.inner_columns.first, begin, end) : end;
      int64_t right = std::clamp(plan_.inner_columns.end(), left, end);
      at += end - begin;
      // If there are two lists, the first is left with whole tiles.
      if (at == pixels.end() && (!outer_.empty() || right - left < end - begin)) {
        right = std::max(left, right - (inner_count_ + right - left) % kRowUnit);
      }
      Row* const to = inner_.data() + inner_count_;
      Row row{source + left * source_step, result + left * result_step};
      for (int64_t i = 0; i < right - left; ++i, row.source += source_step, row.result += result_step) to[i] = row;
      inner_count_ += right - left;
      for (const auto& [from, until] : {std::pair(begin, left), std::pair(right, end)}) {
        for (int64_t x = from; x < until; ++x) {
          outer_.push_back({std::ssize(outer_) * spread_stride(plan_.depth_block), result + x * result_step});
          outer_pixels_.push_back({image, y * height.stride - height.pad, x * width.stride - width.pad});
        }
      }
    }
    if (std::ssize(outer_) <= copy_capacity_) return;
    copy_capacity_ = std::min(plan_.pixel_block, 2 * std::ssize(outer_));
    copies_ = floats(copy_capacity_ * spread_stride(plan_.depth_block));
  }

  void copy_patches(const float* source, Range values) const {
    const auto& height = plan_.pass.window.height;
    const auto& width = plan_.pass.window.width;
    const int64_t sources = plan_.pass.filters.sources(), channel_stride = plan_.channel_stride;
    for (int64_t done = values.first; done < values.end();) {
      const int64_t tap = done / sources, channel = done % sources;
      const int64_t length = std::min(sources - channel, values.end() - done);
      const int64_t down = tap / width.kernel * height.dilation, across = tap % width.kernel * width.dilation;
      for (size_t i = 0; i < outer_.size(); ++i) {
        float* const to = copies_.as<float>() + outer_[i].source + (done - values.first);
        const int64_t y = outer_pixels_[i].y + down, x = outer_pixels_[i].x + across;
        if (y < 0 || y >= height.input || x < 0 || x >= width.input) {
          for_each_lanes(length, [&](int64_t at, auto lanes) { lanes.write(to + at, Vec{}); });
          continue;
        }
        const float* from = source + outer_pixels_[i].image * plan_.image_stride +
                            (y * width.input + x) * plan_.pixel_stride + channel * channel_stride;
        if (channel_stride == 1) {
          for_each_lanes(length, [&](int64_t at, auto lanes) { lanes.write(to + at, lanes.read(from + at)); });
        } else {
          for (int64_t at = 0; at < length; ++at) to[at] = from[at * channel_stride];
        }
      }
      done += length;
    }
  }

  void multiply(int64_t group, std::span<const Panel> panels) const {
    const Pass& pass = plan_.pass;
    const PackedFilters& filters = pass.filters;
    const float* const source = pass.x + group * filters.sources() * plan_.channel_stride;
    const auto filters_of = [&](size_t panel, int64_t step) {
      const Range values = piece_of(plan_.depth, plan_.depth_block, step);
      return Upcoming{filters.at(group, panels[panel], pass.first_tap * filters.sources() + values.first),
                      values.count * panels[panel].width()};
    };
    const int64_t steps = std::max<int64_t>(1, ceil_div(plan_.depth, plan_.depth_block));
    for (int64_t step = 0; step < steps; ++step) {
      const Range values = piece_of(plan_.depth, plan_.depth_block, step);
      if (!outer_.empty()) copy_patches(source, values);
      for (size_t i = 0; i < panels.size(); ++i) {
        const int64_t channel = group * filters.results() + panels[i].first;
        FilterProduct product{.source = source,
                              .offsets = plan_.offsets.data() + values.first,
                              .depth = values.count,
                              .filters = filters_of(i, step).data,
                              .bias = step == 0 ? filters.bias() + channel : nullptr,
                              .accumulate = step > 0,
                              .epilogue = step + 1 == steps && !pass.epilogue.is_empty() ? &pass.epilogue : nullptr,
                              .residual = pass.residual != nullptr ? pass.residual + channel : nullptr,
                              .result = pass.y + channel};
        Upcoming next = step == 0 && i == 0 && group == 0 ? upcoming_source_ : Upcoming();
        if (plan_.fetches_filters)
          next = i + 1 < panels.size() ? filters_of(i + 1, step) : filters_of(0, (step + 1) % steps);
        const int64_t share = next.count * inner_count_ / (inner_count_ + std::ssize(outer_));
        product.upcoming = {next.data, share};
        multiply_rows(panels[i], product, std::span(inner_).first(inner_count_));
        product.source = copies_.as<float>();
        product.offsets = plan_.copy_offsets.data();
        product.upcoming = {next.data + share, next.count - share};
        multiply_rows(panels[i], product, outer_);
      }
    }
  }

  const Plan& plan_;
  std::vector<Row> inner_;
  int64_t inner_count_ = 0;
  std::vector<Row> outer_;
  // The first tap of each.
  std::vector<Pixel> outer_pixels_;
  Upcoming upcoming_source_;
  Scratch copies_;
  int64_t copy_capacity_ = 0;
};

}  // namespace

void run(const Pass& pass) {
  const Plan plan(pass);
  share_pieces(ceil_div(plan.panels, plan.panel_slice) * plan.pixel_blocks, plan.threads, 1, 1,
               [&] { return Worker(plan); });
}

}  // namespace sampan::cpu::isa::direct
