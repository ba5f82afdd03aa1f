#include "sampan/ops/einsum.h"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sampan/ops/elementwise.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr const char* kName = "einsum";
constexpr std::string_view kEllipsis = "...";

// A character for each axis. Those of an ellipsis count down to 1, so they lie below all letters.
using Labels = std::string;

struct Term {
  Tensor value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

// Those of `labels` that are, or are not, among the others.
Labels filtered(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

Ints axes_of(const Term& term, const Labels& labels) {
  Ints axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

Shape sizes_of(const Term& term, const Labels& labels) {
  Shape sizes;
  for (const int64_t axis : axes_of(term, labels)) sizes.push_back(term.value.size(axis));
  return sizes;
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) shape.append(part.begin(), part.end());
  return shape;
}

Labels parse_labels(std::string_view written, int64_t ellipsis_rank) {
  Labels labels(written);
  const size_t ellipsis = labels.find(kEllipsis);
  if (ellipsis != Labels::npos) labels.erase(ellipsis, kEllipsis.size());
  check(std::ranges::all_of(labels, is_letter), kName, "\"", written, "\" may hold only letters and one ellipsis");
  for (char label = 1; ellipsis != Labels::npos && label <= ellipsis_rank; ++label) labels.insert(ellipsis, 1, label);
  return labels;
}

std::vector<Term> parse_terms(std::string_view written, const Tensors& operands) {
  check(std::ranges::count(written, ',') + 1 == operands.size(), kName, "\"", written, "\" does not describe ",
        operands.size(), " operands");
  DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) dtype = promote(dtype, operand.dtype());
  std::vector<Term> terms;
  for (const Tensor& operand : operands) {
    const std::string_view part = written.substr(0, written.find(','));
    written.remove_prefix(std::min(part.size() + 1, written.size()));
    const Labels labels = parse_labels(part, operand.rank() - std::ranges::count_if(part, is_letter));
    check(std::ssize(labels) == operand.rank(), kName, "\"", part, "\" does not describe an operand of shape ",
          operand.shape());
    terms.push_back({cast(operand, dtype), labels});
  }
  return terms;
}

Labels labels_of(const std::vector<Term>& terms) {
  Labels labels;
  for (const Term& term : terms) labels += term.labels;
  return labels;
}

// With none written: the ellipsis, and then the letters that occur once, in order.
Labels parse_output(std::optional<std::string_view> written, Labels inputs) {
  std::ranges::sort(inputs);
  Labels letters = inputs;
  std::erase_if(letters, [&](char label) { return !is_letter(label) || inputs.find(label) != inputs.rfind(label); });
  int ellipsis_rank = 0;
  while (has(inputs, static_cast<char>(ellipsis_rank + 1))) ++ellipsis_rank;
  Labels output = parse_labels(written ? std::string(*written) : text(kEllipsis, letters), ellipsis_rank);
  for (const char label : output) {
    check(has(inputs, label) && output.find(label) == output.rfind(label), kName, "the output's label ",
          Labels(1, label), " is repeated, or is in no operand");
  }
  return output;
}

// Takes the diagonal where a label is repeated, and drops the axes of size 1.
void simplify(Term& term) {
  for (size_t axis = 0; axis < term.labels.size();) {
    const char label = term.labels[axis];
    const auto first = static_cast<int64_t>(axis), last = static_cast<int64_t>(term.labels.rfind(label));
    if (first != last) {
      check(may_equal(term.value.size(first), term.value.size(last)), kName, "the axes of the repeated label ",
            Labels(1, label), " differ in ", term.value.shape());
      // Reshaping checks the sizes that are not known yet.
      Shape square = term.value.shape();
      square[first] = square[last] = merge(square[first], square[last]);
      term.value = diagonal(reshape(term.value, square), 0, first, last);
      term.labels.erase(static_cast<size_t>(last), 1).erase(axis, 1).push_back(label);
    } else if (term.value.size(first) == 1) {
      term.value = squeeze(term.value, {first});
      term.labels.erase(axis, 1);
    } else {
      ++axis;
    }
  }
}

Term summed_to(const Term& term, const Labels& needed) {
  const Ints axes = axes_of(term, filtered(term.labels, needed, false));
  if (axes.empty()) return term;
  return {cast(sum(term.value, axes), term.value.dtype()), filtered(term.labels, needed, true)};
}

// The term as matrices. `row_sizes` and `column_sizes` are those that its own must broadcast to.
Tensor as_matrices(const Term& term, const Labels& order, const Shape& batch, const Shape& row_sizes,
                   const Shape& column_sizes) {
  Tensor x = transpose(term.value, axes_of(term, order));
  const Shape whole = joined({batch, row_sizes, column_sizes});
  if (x.shape() != whole) x = broadcast_to(x, whole);
  return reshape(x, joined({batch, {element_count(row_sizes), element_count(column_sizes)}}));
}

Term contracted(Term x, Term y, const Labels& needed) {
  x = summed_to(x, needed + y.labels);
  y = summed_to(y, needed + x.labels);
  const Labels shared = filtered(x.labels, y.labels, true);
  const Labels batch = filtered(shared, needed, true), depth = filtered(shared, needed, false);
  const Labels rows = filtered(x.labels, shared, false), columns = filtered(y.labels, shared, false);
  const Shape batch_sizes = broadcast_shapes(kName, sizes_of(x, batch), sizes_of(y, batch));
  const Shape depth_sizes = broadcast_shapes(kName, sizes_of(x, depth), sizes_of(y, depth));
  const Shape row_sizes = sizes_of(x, rows), column_sizes = sizes_of(y, columns);
  const Tensor left = as_matrices(x, batch + rows + depth, sizes_of(x, batch), row_sizes, depth_sizes);
  const Tensor right = as_matrices(y, batch + depth + columns, sizes_of(y, batch), depth_sizes, column_sizes);
  const Tensor product = depth.empty() ? left * right : matmul(left, right);
  return {reshape(product, joined({batch_sizes, row_sizes, column_sizes})), batch + rows + columns};
}

// Chooses which two terms to contract next, by the number of multiplications.
class Planner {
 public:
  using Pair = std::pair<size_t, size_t>;

  Planner(const std::vector<Term>& terms, const Labels& output) {
    constexpr double kUnknownSize = 64;
    for (const char label : output) output_.set(static_cast<size_t>(label));
    for (const Term& term : terms) {
      Set& set = terms_.emplace_back();
      for (size_t axis = 0; axis < term.labels.size(); ++axis) {
        const auto label = static_cast<size_t>(term.labels[axis]);
        const Size size = term.value.size(static_cast<int64_t>(axis));
        sizes_[label] = size.is_symbolic() ? kUnknownSize : static_cast<double>(size.value());
        set.set(label);
      }
    }
  }

  Pair next() const {
    constexpr size_t kMostSearched = 8;
    return terms_.size() <= kMostSearched ? searched() : greedy();
  }

 private:
  using Set = std::bitset<128>;

  double volume(const Set& set) const {
    double product = 1;
    for (size_t label = 0; label < set.size(); ++label) product *= set[label] ? sizes_[label] : 1;
    return product;
  }

  // The labels that remain once the chosen terms are one.
  template <class Chosen>
  Set remaining(Chosen chosen) const {
    Set inside, outside = output_;
    for (size_t i = 0; i < terms_.size(); ++i) (chosen(i) ? inside : outside) |= terms_[i];
    return inside & outside;
  }

  // A first step of the best order, found from the best orders of all subsets.
  Pair searched() const {
    struct Plan {
      Set labels;
      double cost = 0;
      size_t part = 0;
    };
    std::vector<Plan> plans(size_t{1} << terms_.size());
    for (size_t subset = 1; subset < plans.size(); ++subset) {
      Plan& plan = plans[subset];
      plan.labels = remaining([&](size_t i) { return ((subset >> i) & 1U) != 0; });
      for (size_t part = (subset - 1) & subset; part > (subset ^ part); part = (part - 1) & subset) {
        const Plan &left = plans[part], &right = plans[subset ^ part];
        const double cost = left.cost + right.cost + volume(left.labels | right.labels);
        if (plan.part == 0 || cost < plan.cost) plan = {plan.labels, cost, part};
      }
    }
    size_t subset = plans.size() - 1;
    while (std::popcount(subset) > 2) {
      const size_t part = plans[subset].part;
      subset = std::has_single_bit(part) ? subset ^ part : part;
    }
    return {std::countr_zero(subset), std::bit_width(subset) - 1};
  }

  // The pair that shrinks most, preferring those that share a label.
  Pair greedy() const {
    Pair best{0, 1};
    std::pair<bool, double> least{true, std::numeric_limits<double>::infinity()};
    for (size_t second = 1; second < terms_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Set &x = terms_[first], &y = terms_[second];
        if (!least.first && (x & y).none()) continue;
        const Set result = remaining([&](size_t i) { return i == first || i == second; });
        const std::pair growth{(x & y).none(), volume(result) - volume(x) - volume(y)};
        if (growth < least) std::tie(least, best) = std::pair{growth, Pair{first, second}};
      }
    }
    return best;
  }

  std::vector<Set> terms_;
  Set output_;
  std::array<double, Set().size()> sizes_{};
};

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) {
  check(!operands.empty(), kName, "it needs an operand");
  std::string compact(equation);
  std::erase(compact, ' ');
  const std::string_view written = compact;
  const size_t arrow = written.find("->");
  std::vector<Term> terms = parse_terms(written.substr(0, arrow), operands);
  const Labels output = parse_output(
      arrow == std::string_view::npos ? std::nullopt : std::optional(written.substr(arrow + 2)), labels_of(terms));
  std::ranges::for_each(terms, simplify);

  while (terms.size() > 1) {
    const auto [first, second] = terms.size() == 2 ? Planner::Pair{0, 1} : Planner(terms, output).next();
    const Term x = std::exchange(terms[first], {}), y = std::move(terms[second]);
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(second));
    terms[first] = contracted(x, y, output + labels_of(terms));
  }
  Term result = summed_to(terms.front(), output);
  for (const char label : filtered(output, result.labels, false)) {
    result = {unsqueeze(result.value, {-1}), result.labels + label};
  }
  return transpose(result.value, axes_of(result, output));
}

}  // namespace sampan
