// The legacy forms of the ops that make, move, index and sort tensors.
#include <charconv>

#include "formats/program_builder.h"
#include "formats/translator.h"

namespace sampan::formats {
namespace {

template <class Number>
std::optional<Scalar> parse_whole(std::string_view digits) {
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return end == digits.end() && error == std::errc() ? std::optional<Scalar>(number) : std::nullopt;
}

// The attribute `value` is a float32, so `str_value` spells the number out.
Scalar fill_value(const OpDesc& op) {
  const Attribute* spelled = op.attribute("str_value");
  std::optional<Scalar> value = op.number("value");
  if (spelled != nullptr && !spelled->text.empty()) {
    value = parse_whole<int64_t>(spelled->text);
    if (!value) value = parse_whole<double>(spelled->text);
    if (!value) fail(ErrorKind::kValue, op.type, "its value ", spelled->text, " is not a number");
  }
  return *value;
}

void exact_value(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  set_attribute(operation, {"value", Attribute::Kind::kFloat64, {fill_value(op)}});
}

void fill_constant(Translator& translator, const OpDesc& op, Operation& operation) {
  exact_value(translator, op, operation);
  ValueNumber &value = operation.operands[0], &shape = operation.operands[1];
  if (value == kAbsent && shape == kAbsent) {
    operation.operands.clear();
    return;
  }
  operation.name = "full_with_tensor";
  if (value == kAbsent) value = translator.constant({fill_value(op)});
  if (shape == kAbsent) shape = translator.operand(op, "@shape");
}

// Before 2.5 each dtype had an attribute of its own.
void listed_values(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  for (const Attribute& attribute : op.attributes) {
    if (attribute.name.ends_with("_values") && !attribute.numbers.empty()) {
      set_attribute(operation, {"values", Attribute::Kind::kArray, attribute.numbers});
    }
  }
}

// Going backwards, Paddle 2 reads an end of -1 as "past the first element". That is how it writes x[::-1].
void open_backward_ends(Translator& translator, const OpDesc& op, Operation& operation) {
  const Attribute* listed = op.attribute("ends");
  const Attribute* steps = op.attribute(op.type == "set_value" ? "steps" : "strides");
  if (listed == nullptr || steps == nullptr || listed->numbers.size() != steps->numbers.size()) return;
  if (!op.input("EndsTensor").empty() || !op.input("EndsTensorList").empty()) return;
  std::vector<Scalar> ends = listed->numbers;
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i] == -1 && steps->numbers[i].integer() < 0) ends[i] = std::numeric_limits<int32_t>::min();
  }
  if (ends != listed->numbers) operation.operands[2] = translator.constant(std::move(ends));
}

void crop(Translator& translator, const OpDesc& op, Operation& operation) {
  if (!op.input("Y").empty()) operation.operands[1] = translator.emit("shape", {translator.operand(op, "Y")});
}

void set_value(Translator& translator, const OpDesc& op, Operation& operation) {
  open_backward_ends(translator, op, operation);
  const ValueNumber value = translator.operand(op, "ValueTensor");
  if (value == kAbsent) return listed_values(translator, op, operation);
  operation.name = "set_value_with_tensor";
  operation.operands.insert(operation.operands.begin() + 1, value);
}

void split(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  if (op.number("num").integer() <= 0) return;
  operation.name = "split_with_num";
  operation.operands.erase(operation.operands.begin() + 1);
}

void range(Translator& translator, const OpDesc& op, Operation& operation) {
  const std::optional<Spec> start = translator.declared_spec(op.input("Start"));
  if (start) set_attribute(operation, dtype_attribute(start->dtype));
}

// The declared sizes say which axes go, as the import may know fewer: see legacy_sizes.h.
void squeeze(Translator& translator, const OpDesc& op, Operation& operation) {
  const std::optional<Spec> x = translator.declared_spec(op.input("X"));
  const Attribute* listed = op.attribute("axes");
  if (!x || !op.input("axes").empty()) return;
  Ints axes;
  for (const Scalar& axis : listed == nullptr ? std::vector<Scalar>() : listed->numbers) axes.push_back(axis.integer());
  std::vector<Scalar> dropped;
  for (int axis = 0, rank = x->shape.size(); axis < rank; ++axis) {
    if (!axes.empty() && !axes.contains(axis) && !axes.contains(axis - rank)) continue;
    const Size size = x->shape[axis];
    if (size == -1) set_attribute(operation, int64s("unsure_axes", axes));
    if (size == 1 || (size == -1 && !axes.empty())) dropped.emplace_back(axis);
  }
  if (dropped.empty() && !axes.empty()) operation.name = "assign";
  operation.operands[1] = translator.constant(std::move(dropped));
}

void triangle(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  if (op.number("lower").integer() == 0) operation.name = "triu";
}

void repeat_interleave(Translator& /*translator*/, const OpDesc& /*op*/, Operation& operation) {
  if (operation.operands[1] != kAbsent) operation.name = "repeat_interleave_with_tensor_index";
}

void unique(Translator& /*translator*/, const OpDesc& op, Operation& /*operation*/) {
  if (op.number("is_sorted").integer() == 0)
    fail(ErrorKind::kNotImplemented, op.type, "an unsorted result is not supported");
}

constexpr LegacyRule kRules[] = {
    {"fill_constant", "full", "ValueTensor ShapeTensor|ShapeTensorList*", "Out", "dtype=5", fill_constant},
    {"fill_constant_batch_size_like", "full_batch_size_like", "Input", "Out",
     "dtype=5 input_dim_idx=0 output_dim_idx=0", exact_value},
    {"fill_any_like", "full_like", "X @value=0", "Out", "dtype=-1"},
    {"fill_zeros_like", "full_like", "X @value=0", "Out", "dtype=-1"},
    {"fill_any", "fill", "X @value_float|@value=0"},
    {"assign_value", "", "", "Out", "values=", listed_values},
    {"empty", "", "ShapeTensor|ShapeTensorList*|@shape"},
    {"range", "arange", "Start End Step", "Out", "", range},
    {"linspace", "", "Start Stop Num", "Out", "dtype=5"},
    {"logspace", "", "Start Stop Num Base"},
    {"tril_indices", "", "", "out", "offset=0 dtype=3"},
    {"triu_indices", "", "", "out", "offset=0 dtype=3"},
    {"eye", "", "@num_rows @num_columns=-1", "Out", "dtype=5"},
    {"shape", "", "Input"},
    {"size", "numel", "Input", "Out+"},
    {"uniform_random", "uniform", "ShapeTensor|ShapeTensorList*|@shape @min=-1 @max=1", "Out", "dtype=5 seed=0"},
    {"gaussian_random", "gaussian", "ShapeTensor|ShapeTensorList*|@shape", "Out", "dtype=5 seed=0 mean=0 std=1"},
    {"randint", "", "ShapeTensor|ShapeTensorList*|@shape", "Out", "dtype=3"},
    {"randperm", "", "", "Out", "dtype=3"},
    {"bernoulli"},
    {"multinomial", "", "X @num_samples=1"},

    {"assign"},
    {"memcpy"},
    {"memcpy_d2h"},
    {"memcpy_h2d"},
    {"depend", "", "X Dep*"},
    {"share_data"},
    {"reshape", "", "X ShapeTensor*|Shape|@shape"},
    {"reshape2", "reshape", "X ShapeTensor*|Shape|@shape"},
    {"flatten_contiguous_range", "flatten"},
    {"flatten", "legacy.flatten", "X", "Out", "axis=1"},
    {"flatten2", "legacy.flatten", "X", "Out", "axis=1"},
    {"squeeze", "", "X @axes=", "Out", "", squeeze},
    {"squeeze2", "squeeze", "X @axes=", "Out", "", squeeze},
    {"unsqueeze", "", "X AxesTensorList*|AxesTensor|@axes"},
    {"unsqueeze2", "unsqueeze", "X AxesTensorList*|AxesTensor|@axes"},
    {"transpose", "", "X", "Out", "perm<axis"},
    {"transpose2", "transpose", "X", "Out", "perm<axis"},
    {"slice", "", "Input StartsTensor|StartsTensorList*|@starts EndsTensor|EndsTensorList*|@ends", "Out+"},
    {"strided_slice", "",
     "Input StartsTensor|StartsTensorList*|@starts EndsTensor|EndsTensorList*|@ends "
     "StridesTensor|StridesTensorList*|@strides",
     "Out+", "", open_backward_ends},
    {"crop", "", "X @shape= Offsets|@offsets=", "Out", "", crop},
    {"crop_tensor", "crop", "X ShapeTensor*|Shape|@shape OffsetsTensor*|Offsets|@offsets"},
    {"set_value", "", "Input StartsTensorList*|@starts EndsTensorList*|@ends StepsTensorList*|@steps", "Out",
     "decrease_axes= none_axes=", set_value},

    {"concat", "", "X* AxisTensor|@axis=0"},
    {"stack", "", "X*", "Y", "axis=0"},
    {"split", "", "X SectionsTensorList*|@sections AxisTensor|@axis=0", "Out*", "", split},
    {"unbind", "", "X", "Out*", "axis=0"},
    {"unstack", "", "X", "Y*", "axis=0"},
    {"expand", "tile", "X ExpandTimes|expand_times_tensor*|@expand_times"},
    {"expand_v2", "expand", "X Shape|expand_shapes_tensor*|@shape"},
    {"expand_as", "legacy.expand_as", "X target_tensor"},
    {"expand_as_v2", "expand_as", "X Y|target_tensor"},
    {"broadcast_tensors", "", "X*", "Out*"},
    {"meshgrid", "", "X*", "Out*"},
    {"tile", "", "X RepeatTimes|repeat_times_tensor*|@repeat_times"},
    {"flip", "", "X", "Out", "axis<dims"},
    {"reverse", "", "X @axis"},
    {"roll", "", "X ShiftsTensor|@shifts", "Out", "axis= axis<dims"},
    {"repeat_interleave", "", "X RepeatsTensor", "Out", "repeats<Repeats axis<dim=0", repeat_interleave},
    {"tril_triu", "tril", "X", "Out", "diagonal=0", triangle},
    {"diag", "", "Diagonal", "Out", "offset=0 padding_value=0"},
    {"diag_v2", "diag", "X", "Out", "offset=0 padding_value=0"},
    {"diagonal", "", "Input"},
    {"diag_embed", "", "Input"},
    {"pad", "", "X @pad_value=0"},
    {"pad2d", "legacy.pad2d", "X Paddings|@paddings", "Out", "pad_value=0 mode=constant"},
    {"pad_constant_like", "legacy.pad_like", "X Y", "Out", "pad_value=0"},
    {"pad3d", "", "X Paddings|@paddings", "Out", "pad_value<value=0 mode=constant"},

    {"gather", "", "X Index Axis|@axis=0"},
    {"index_select", "", "X Index", "Out", "axis<dim=0"},
    {"gather_nd", "", "X Index", "Out+"},
    {"take_along_axis", "", "Input Index", "Result", "axis<Axis"},
    {"put_along_axis", "", "Input Index Value", "Result", "axis<Axis reduce<Reduce=assign include_self<Include_self=1"},
    {"index_sample", "", "X Index"},
    {"scatter", "", "X Ids Updates", "Out", "overwrite=1"},
    {"scatter_nd_add", "", "X Index Updates"},
    {"index_add", "", "X Index AddValue"},
    {"index_put", "", "x indices* value", "out"},
    {"multiplex", "", "X* Ids"},
    {"fill_diagonal", "", "X", "Out", "value=0 offset=0"},
    {"fill_diagonal_tensor", "", "X Y", "Out", "offset=0 dim1=0 dim2=1"},
    {"where_index", "nonzero", "Condition"},
    {"masked_select", "", "X Mask", "Y"},
    {"lookup_table_v2", "embedding", "Ids W", "Out", "padding_idx=-1"},
    {"lookup_table", "legacy.lookup_table", "Ids W", "Out", "padding_idx=-1"},
    {"one_hot", "legacy.one_hot", "X depth_tensor|@depth"},
    {"one_hot_v2", "one_hot", "X depth_tensor|@depth"},

    {"arg_max", "argmax", "X @axis", "Out+", "dtype=-1"},
    {"arg_min", "argmin", "X @axis", "Out+", "dtype=-1"},
    {"argsort", "", "X", "Out Indices", "axis=-1"},
    {"top_k", "topk", "X K|@k=1", "Out Indices", "axis=-1 largest=1"},
    {"top_k_v2", "topk", "X K|@k=1", "Out Indices", "axis=-1 largest=1"},
    {"unique", "", "X", "Out Indices Index Counts", "axis= dtype=3", unique},
    {"searchsorted", "", "SortedSequence Values"},
};

}  // namespace

std::span<const LegacyRule> legacy_tensor() { return kRules; }

}  // namespace sampan::formats
