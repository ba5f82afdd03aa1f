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

// In a band, to repay reading the weights.
constexpr int64_t kFewestPixels = 96;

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

/// The last link after the first whose neighbouring rows read the same rows, or else 0.
size_t last_overlapping(Links links) {
  for (size_t i = links.size() - 1; i > 0; --i) {
    if (!links[i].transposed && reach(links[i], 1) > links[i].call.window.height.stride) return i;
  }
  return 0;
}

/// Small images share out better by pixels or channels, and do not leave the cache anyway.
bool is_worth_streaming(Links links) {
  const Window& last = links.back().call.window;
  const int64_t threads = thread_count(), rows = last.batch * last.height.output, share = ceil_div(rows, threads);
  const bool is_even = share * threads * 16 <= rows * 17;
  if (!is_even || std::min(share, last.height.output) * last.width.output < kFewestPixels) return false;
  // Where two shares meet, both threads compute the rows that overlap.
  constexpr int64_t kFewestRows = 32;
  const size_t overlapping = last_overlapping(links);
  return overlapping == 0 || last.batch * links[overlapping].call.window.height.input >= kFewestRows * (threads - 1);
}

void stream(Links links) {
  const Window& last = links.back().call.window;
  const int64_t budget = cache_sizes().l2 / 8 / static_cast<int64_t>(sizeof(float));
  int64_t band = round_up(ceil_div(kFewestPixels, last.width.output), 2);
  while (band < last.height.output && buffers_size(links, band + 2) <= budget) band += 2;
  share_pieces(last.batch * last.height.output, thread_count(), band, 2, [&] { return Stream(links, band); });
}

}  // namespace

void run_chain(std::span<ChainLink> links) {
  if (links.size() == 1) return links[0].layer->run(links[0].call);
  if (is_worth_streaming(links)) return stream(links);
  const size_t overlapping = last_overlapping(links), cut = overlapping > 0 ? overlapping : links.size() - 1;
  const Window& window = links[cut].call.window;
  const Scratch between(window.batch * window.height.input * source_row_size(window) * sizeof(float));
  links[cut].call.x = links[cut - 1].call.y = between.as<float>();
  run_chain(links.first(cut));
  run_chain(links.subspan(cut));
}

}  // namespace sampan::cpu::isa
