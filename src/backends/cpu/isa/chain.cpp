// Runs a chain of layers a few rows at a time, so that what passes between them stays in the level 2 cache.
#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/layers.h"
#include "backends/cpu/isa/shares.h"

namespace sampan::cpu::isa {
namespace {

using Links = std::span<const ChainLink>;

struct Rows {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t count() const { return end - begin; }
};

/// The most rows of the source that so many rows of the result read.
int64_t reach(const ChainLink& link, int64_t outputs) {
  const WindowAxis& axis = link.call.window.height;
  const int64_t span = (axis.kernel - 1) * axis.dilation;
  return link.transposed ? (outputs - 1 + span) / axis.stride + 1 : (outputs - 1) * axis.stride + span + 1;
}

Rows rows_under(const ChainLink& link, Rows outputs) {
  const WindowAxis& axis = link.call.window.height;
  const auto inside = [&](int64_t row) { return std::clamp<int64_t>(row, 0, axis.input); };
  if (link.transposed) {
    return {inside(ceil_div(outputs.begin + axis.pad - (axis.kernel - 1) * axis.dilation, axis.stride)),
            inside(ceil_div(outputs.end + axis.pad, axis.stride))};
  }
  const int64_t top = outputs.begin * axis.stride - axis.pad;
  return {inside(top), inside(top + reach(link, outputs.count()))};
}

int64_t source_row_size(const Window& window) { return window.width.input * window.in_channels; }
int64_t result_row_size(const Window& window) { return window.width.output * window.out_channels; }

/// The floats that hold the source of link `index` while the chain gives `rows` rows.
int64_t buffer_size(Links links, size_t index, int64_t rows) {
  for (size_t i = links.size(); i-- > index;) {
    rows = std::min(reach(links[i], rows), links[i].call.window.height.input);
  }
  return round_up(rows * source_row_size(links[index].call.window), kCacheLineFloats);
}

int64_t buffers_size(Links links, int64_t rows) {
  int64_t size = 0;
  for (size_t i = 1; i < links.size(); ++i) size += buffer_size(links, i, rows);
  return size;
}

/// One thread's way through the chain. Rows that two bands both read are computed once, if the bands come in order.
class Stream {
 public:
  Stream(Links links, int64_t most_rows) : links_(links), sources_(links.size()) {
    thread_local KeptSpace space;
    float* free = space.floats(buffers_size(links, most_rows));
    for (size_t i = 1; i < links.size(); free += buffer_size(links, i++, most_rows)) sources_[i].data = free;
  }

  /// The rows are counted through the whole batch.
  void operator()(int64_t begin, int64_t end) {
    const LayerCall& last = links_.back().call;
    const int64_t height = last.window.height.output;
    while (begin < end) {
      if (std::exchange(image_, begin / height) != begin / height) {
        for (Buffer& source : sources_) source.rows = {};
      }
      const Rows rows{begin % height, std::min(height, end - image_ * height)};
      const int64_t at = begin * result_row_size(last.window);
      compute(links_.size() - 1, rows, last.residual != nullptr ? last.residual + at : nullptr, last.y + at);
      begin += rows.count();
    }
  }

 private:
  struct Buffer {
    float* data = nullptr;
    Rows rows;
  };

  // See NOTE [Bands].
  void compute(size_t index, Rows rows, const float* residual, float* y) {
    LayerCall call = links_[index].call;
    Window& window = call.window;
    const Rows source = rows_under(links_[index], rows);
    if (index > 0) {
      call.x = fill_source(index, source);
    } else if (call.plane_stride != 0) {
      call.x += image_ * window.in_channels * call.plane_stride + source.begin * window.width.input;
    } else {
      call.x += (image_ * window.height.input + source.begin) * source_row_size(window);
    }
    if (call.gate != nullptr) call.gate += image_ * window.in_channels;
    call.residual = residual;
    call.y = y;
    window.batch = 1;
    window.height.pad += links_[index].transposed ? rows.begin - source.begin * window.height.stride
                                                  : source.begin - rows.begin * window.height.stride;
    window.height.input = source.count();
    window.height.output = rows.count();
    links_[index].layer->run(call);
  }

  const float* fill_source(size_t index, Rows wanted) {
    const int64_t row_size = source_row_size(links_[index].call.window);
    float* const data = sources_[index].data;
    const Rows held = std::exchange(sources_[index].rows, wanted);
    const int64_t kept =
        held.begin <= wanted.begin ? std::clamp<int64_t>(held.end - wanted.begin, 0, wanted.count()) : 0;
    if (kept > 0) std::memmove(data, data + (wanted.begin - held.begin) * row_size, kept * row_size * sizeof(float));
    if (kept < wanted.count()) compute(index - 1, {wanted.begin + kept, wanted.end}, nullptr, data + kept * row_size);
    return data;
  }

  Links links_;
  std::vector<Buffer> sources_;
  int64_t image_ = -1;
};

void run_in_turn(Links links) {
  Scratch source;
  for (const ChainLink& link : links) {
    LayerCall call = link.call;
    Scratch result;
    if (&link != &links.front()) call.x = source.as<float>();
    if (&link != &links.back()) {
      result = Scratch(call.window.batch * call.window.height.output * result_row_size(call.window) * sizeof(float));
      call.y = result.as<float>();
    }
    link.layer->run(call);
    source = std::move(result);
  }
}

}  // namespace

void run_chain(Links links) {
  constexpr int64_t kFewestPixels = 96;
  const Window& last = links.back().call.window;
  const int64_t threads = thread_count(), rows = last.batch * last.height.output;
  const int64_t share = ceil_div(rows, threads);
  // Small images share out better by pixels or channels, and do not leave the cache anyway.
  const bool is_uneven = share * threads * 16 > rows * 17;
  if (links.size() == 1 || is_uneven || std::min(share, last.height.output) * last.width.output < kFewestPixels) {
    return run_in_turn(links);
  }
  const int64_t budget = cache_sizes().l2 / 4 / static_cast<int64_t>(sizeof(float));
  int64_t band = 2;
  while (band < last.height.output &&
         (band * last.width.output < kFewestPixels || buffers_size(links, band + 2) <= budget)) {
    band += 2;
  }
  share_pieces(rows, threads, band, 2, [&] { return Stream(links, band); });
}

}  // namespace sampan::cpu::isa
