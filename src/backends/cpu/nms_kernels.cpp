#include <cmath>
#include <limits>
#include <optional>
#include <tuple>

#include "backends/cpu/boxes.h"
#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"
#include "ops/detection.h"

namespace sampan::cpu {
namespace {

template <class T>
struct Candidate {
  T score;
  int32_t label;
  int32_t box;

  // Best first.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    return std::tie(b.score, a.label, a.box) < std::tie(a.score, b.label, b.box);
  }
};
template <class T>
using Candidates = std::vector<Candidate<T>>;

// The best `count` candidates that score above `floor`, which no NaN does, and that rank after `last`.
template <class T>
class Shortlist {
 public:
  Shortlist(int64_t count, T floor, std::optional<Candidate<T>> last = {})
      : count_(count), floor_(floor), last_(last) {}

  // Labels must rise from call to call, so that a tie with the floor is a loss.
  void offer(int32_t label, const T* scores, int64_t size, int64_t stride) {
    for (int32_t box = 0; box < size; ++box) {
      if (scores[box * stride] > floor_) [[unlikely]] {
        add({scores[box * stride], label, box});
      }
    }
  }

  Candidates<T> ranked() && {
    trim();
    std::sort(best_.begin(), best_.end());
    return std::move(best_);
  }

 private:
  void add(const Candidate<T>& candidate) {
    if (last_ && !(*last_ < candidate)) return;
    best_.push_back(candidate);
    if (std::ssize(best_) / 2 == count_) trim();
  }

  void trim() {
    if (std::ssize(best_) <= count_) return;
    std::nth_element(best_.begin(), best_.begin() + count_ - 1, best_.end());
    best_.resize(static_cast<size_t>(count_));
    floor_ = best_.back().score;
  }

  int64_t count_;
  T floor_;
  std::optional<Candidate<T>> last_;
  Candidates<T> best_;
};

// A judge is shown the boxes of one class, best first, and gives the final score of each that stays.
template <class T>
class GreedyJudge {
 public:
  GreedyJudge(BoxSet<T> none, const Suppression& suppression)
      : kept_(std::move(none)), threshold_(suppression.threshold), eta_(suppression.eta) {}

  std::optional<T> operator()(const T* box, T score) {
    if (kept_.any_overlap(box, [&](auto overlap) { return !(overlap <= threshold_); })) return {};
    kept_.add(box);
    if (eta_ < 1 && threshold_ > T(0.5)) threshold_ *= eta_;
    return score;
  }

 private:
  BoxSet<T> kept_;
  T threshold_;
  T eta_;
};

template <class T>
class DecayJudge {
 public:
  DecayJudge(BoxSet<T> none, const ScoreDecay& decay) : seen_(std::move(none)), decay_(decay) {}

  std::optional<T> operator()(const T* box, T score) {
    const std::span<const T> overlaps = seen_.overlaps(box);
    T largest = 0, least = decay_.gaussian ? 0 : 1;
    for (size_t i = 0; i < overlaps.size(); ++i) {
      const T overlap = overlaps[i], own = largest_overlaps_[i];
      largest = std::max(largest, overlap);
      least =
          std::min(least, decay_.gaussian ? (own * own - overlap * overlap) * decay_.sigma : (1 - overlap) / (1 - own));
    }
    seen_.add(box);
    largest_overlaps_.push_back(largest);
    score *= decay_.gaussian ? std::exp(least) : least;
    return score > decay_.post_threshold ? std::optional(score) : std::nullopt;
  }

 private:
  BoxSet<T> seen_;
  ScoreDecay decay_;
  std::vector<T> largest_overlaps_;
};

// One image's part of the inputs. If they are ragged, each class has boxes of its own.
template <class T>
struct Scene {
  const T* scores;
  const T* boxes;
  int64_t first_row, rows, classes, width;
  bool is_ragged;

  int64_t position(const Candidate<T>& found) const {
    return is_ragged ? (first_row + found.box) * classes + found.label : first_row + found.box;
  }
  const T* box(const Candidate<T>& found) const { return boxes + position(found) * width; }
  void offer(int32_t label, Shortlist<T>& list) const {
    list.offer(label, scores + first_row * classes + label * (is_ragged ? 1 : rows), rows, is_ragged ? classes : 1);
  }
};

// A verdict depends only on the better boxes of its class, and raises no positive score. So all classes are judged
// together, best first, in growing rounds that end once no later candidate can be among the best `keep_top_k`.
template <class T, class Judge>
Candidates<T> detect(const Scene<T>& scene, const DetectionOptions& options, const Judge& fresh) {
  constexpr int64_t kFirstRound = 512, kGrowth = 4;
  const auto limit = [](int64_t count) { return count < 0 ? std::numeric_limits<int64_t>::max() : count; };
  std::vector<Judge> judges(static_cast<size_t>(scene.classes), fresh);
  std::vector<int64_t> places_left(judges.size(), limit(options.nms_top_k));
  Candidates<T> kept;
  std::optional<Candidate<T>> last;
  for (int64_t count = kFirstRound;; count *= kGrowth) {
    Shortlist<T> list(count, options.score_threshold, last);
    for (int32_t label = 0; label < scene.classes; ++label) {
      if (label != options.background_label && places_left[static_cast<size_t>(label)] > 0) scene.offer(label, list);
    }
    const Candidates<T> round = std::move(list).ranked();
    for (const Candidate<T>& next : round) {
      const auto label = static_cast<size_t>(next.label);
      if (places_left[label]-- <= 0) continue;
      if (const auto score = judges[label](scene.box(next), next.score)) kept.push_back({*score, next.label, next.box});
    }
    if (std::ssize(round) < count) break;
    last = round.back();
    const auto is_safe = [bar = std::max<T>(last->score, 0)](const Candidate<T>& found) { return found.score >= bar; };
    if (std::ranges::count_if(kept, is_safe) >= limit(options.keep_top_k)) break;
  }
  std::sort(kept.begin(), kept.end());
  kept.resize(static_cast<size_t>(std::min(std::ssize(kept), limit(options.keep_top_k))));
  return kept;
}

void check_positions_fit(const Call& call, const Tensor& x) {
  check(x.numel() <= std::numeric_limits<int32_t>::max(), call.op.name, x.shape(), " is too large for int32 positions");
}

// Fills the counts with what `choose` finds in each image, and gives those lists and their total length.
template <class Choose>
auto for_each_image(const Tensor& counts, Choose choose) {
  auto* count = allocate<int32_t>(counts);
  std::vector<decltype(choose(0))> found(static_cast<size_t>(counts.numel()));
  parallel_tasks(counts.numel(), [&](int64_t image) { found[static_cast<size_t>(image)] = choose(image); });
  int64_t total = 0;
  for (const auto& items : found) total += * count++ = static_cast<int32_t>(items.size());
  return std::pair(std::move(found), total);
}

template <class T>
void detect_classes(const Call& call, Outputs outputs) {
  const Tensor boxes = row_major(call.input(0)), scores = row_major(call.input(1));
  check_positions_fit(call, scores);
  const bool is_ragged = scores.rank() == 2;
  const int64_t width = boxes.dim(2);
  const auto starts = is_ragged ? image_starts(call.op.name, call.input(2), boxes.dim(0)) : std::vector<int64_t>();
  const auto scene_of = [&](int64_t image) {
    const auto at = static_cast<size_t>(image);
    const int64_t rows = is_ragged ? starts[at + 1] - starts[at] : boxes.dim(1);
    const int64_t first_row = is_ragged ? starts[at] : image * rows, classes = rows > 0 ? scores.dim(1) : 0;
    return Scene<T>{data_of<T>(scores), data_of<T>(boxes), first_row, rows, classes, width, is_ragged};
  };
  const auto [found, total] = for_each_image(outputs[2], [&](int64_t image) {
    if (&call.op == &kMatrixNms) {
      const auto& [options, decay] = call.attrs<MatrixNms>();
      return detect(scene_of(image), options, DecayJudge<T>({width, options.normalized}, decay));
    }
    const auto& [options, suppression] = call.attrs<MulticlassNms>();
    Candidates<T> kept = detect(scene_of(image), options, GreedyJudge<T>({width, options.normalized}, suppression));
    std::ranges::sort(kept, {},
                      [&](const auto& one) { return std::tuple(one.label, is_ragged ? 0 : -one.score, one.box); });
    return kept;
  });
  T* row = allocate<T>(outputs[0], {total, width + 2});
  auto* position = allocate<int32_t>(outputs[1], {total, 1});
  for (size_t image = 0; image < found.size(); ++image) {
    const Scene<T> scene = scene_of(static_cast<int64_t>(image));
    for (const Candidate<T>& one : found[image]) {
      *row++ = static_cast<T>(one.label);
      *row++ = one.score;
      row = std::copy_n(scene.box(one), width, row);
      *position++ = static_cast<int32_t>(scene.position(one));
    }
  }
}

// Unlike the others, this op takes an overlap of NaN as none.
template <class T>
void suppress(const Call& call, Outputs outputs) {
  const Tensor boxes = row_major(call.input());
  const T threshold = call.attrs<Suppression>().threshold;
  BoxSet<T> kept(4, true);
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < boxes.dim(0); ++i) {
    const T* box = data_of<T>(boxes) + 4 * i;
    if (area_of<T>(box, 0) != 0) {
      if (kept.any_overlap(box, [&](auto overlap) { return overlap > threshold; })) continue;
      kept.add(box);
    }
    positions.push_back(i);
  }
  std::ranges::copy(positions, allocate<int64_t>(outputs[0], {positions.size()}));
}

template <class T>
struct Proposal {
  std::array<T, 4> box;
  T score;
};

// The anchor, moved and cut to the image, unless that leaves too little. `image` is a height, a width and any scale.
template <class T>
std::optional<std::array<T, 4>> proposed_box(const T* anchor, const T* delta, const T* variance, const T* image,
                                             const ProposalOptions& options) {
  constexpr double kMostGrowth = 1000.0 / 16;
  const T margin = options.pixel_offset ? 1 : 0;
  std::array<T, 4> box;
  for (size_t low = 0, high = 2; low < 2; ++low, ++high) {
    const T side = anchor[high] - anchor[low] + margin, room = image[1 - low];
    const T middle = variance[low] * delta[low] * side + (anchor[low] + side / 2);
    const T half = std::exp(std::min(variance[high] * delta[high], static_cast<T>(std::log(kMostGrowth)))) * side / 2;
    box[low] = std::max<T>(std::min(middle - half, room - margin), 0);
    box[high] = std::max<T>(std::min(middle + half - margin, room - margin), 0);
    const T length = box[high] - box[low];
    const bool is_large = (options.scaled ? length / image[2] : length) + margin >= std::max(options.min_size, 1.0F);
    if (!is_large || box[low] + (length + margin) / 2 > room) return {};
  }
  return box;
}

template <class T>
void propose(const Call& call, Outputs outputs) {
  const auto& options = call.attrs<ProposalOptions>();
  const Tensor scores = channels_last(call.input(0)), deltas = channels_last(call.input(1));
  const Tensor images = row_major(call.input(2)), anchors = row_major(call.input(3)), spread = row_major(call.input(4));
  check_positions_fit(call, scores);
  const int64_t size = anchors.numel() / 4;
  const bool suppresses = options.suppression.threshold > 0;
  const auto [found, total] = for_each_image(outputs[2], [&](int64_t image) {
    Shortlist<T> list(options.pre_nms_top_n > 0 ? options.pre_nms_top_n : size, -std::numeric_limits<T>::infinity());
    // Backwards, as the later of two tied anchors is the better.
    if (size > 0) list.offer(0, data_of<T>(scores) + (image + 1) * size - 1, size, -1);
    GreedyJudge<T> judge({4, !options.pixel_offset}, options.suppression);
    std::vector<Proposal<T>> kept;
    for (const Candidate<T>& next : std::move(list).ranked()) {
      const int64_t at = 4 * (size - 1 - next.box);
      const auto box = proposed_box(data_of<T>(anchors) + at, data_of<T>(deltas) + image * size * 4 + at,
                                    data_of<T>(spread) + at, data_of<T>(images) + image * images.dim(1), options);
      if (!box || (suppresses && !judge(box->data(), next.score))) continue;
      kept.push_back({*box, next.score});
      if (suppresses && std::ssize(kept) == options.post_nms_top_n) break;
    }
    if (kept.empty()) kept.emplace_back();
    return kept;
  });
  T* box = allocate<T>(outputs[0], {total, 4});
  T* score = allocate<T>(outputs[1], {total, 1});
  for (const auto& kept : found) {
    for (const Proposal<T>& one : kept) {
      box = std::ranges::copy(one.box, box).out;
      *score++ = one.score;
    }
  }
}

// Counted from the lowest level, which is where a box of NaN goes.
template <class T>
int level_of(const T* box, const PyramidOptions& options) {
  const T side = std::sqrt(area_of<T>(box, options.pixel_offset ? 1 : 0));
  const T level = std::log2(side / static_cast<T>(options.refer_scale) + T(1e-6)) + static_cast<T>(options.refer_level);
  const T above = std::floor(level) - static_cast<T>(options.min_level);
  return above > 0 ? static_cast<int>(std::min(above, static_cast<T>(options.levels() - 1))) : 0;
}

template <class T>
void distribute(const Call& call, Outputs outputs) {
  const auto& options = call.attrs<PyramidOptions>();
  const Tensor boxes = row_major(call.input());
  check_positions_fit(call, boxes);
  const std::vector<int64_t> starts = image_starts(call.op.name, call.input(1), boxes.dim(0));
  const auto levels = static_cast<size_t>(options.levels());
  std::vector<std::vector<int64_t>> members(levels);
  for (int64_t row = 0; row < boxes.dim(0); ++row) {
    members[static_cast<size_t>(level_of(data_of<T>(boxes) + 4 * row, options))].push_back(row);
  }
  auto* places = allocate<int32_t>(outputs.back());
  int32_t place = 0;
  for (size_t level = 0; level < levels; ++level) {
    const std::vector<int64_t>& rows = members[level];
    T* box = allocate<T>(outputs[level], {rows.size(), 4});
    for (const int64_t row : rows) {
      box = std::copy_n(data_of<T>(boxes) + 4 * row, 4, box);
      places[row] = place++;
    }
    auto* counts = allocate<int32_t>(outputs[levels + level]);
    for (size_t image = 0; image + 1 < starts.size(); ++image) {
      counts[image] = static_cast<int32_t>(std::ranges::lower_bound(rows, starts[image + 1]) -
                                           std::ranges::lower_bound(rows, starts[image]));
    }
  }
}

constexpr Kernel kKernels[] = {
    {&kMulticlassNms, by_precision<detect_classes<float>, detect_classes<double>>},
    {&kMatrixNms, by_precision<detect_classes<float>, detect_classes<double>>},
    {&kNms, by_precision<suppress<float>, suppress<double>>},
    {&kGenerateProposals, by_precision<propose<float>, propose<double>>},
    {&kDistributeProposals, by_precision<distribute<float>, distribute<double>>},
};

}  // namespace

Kernels nms_kernels() { return kKernels; }

}  // namespace sampan::cpu
