// Recurrent layers, ragged data and signals.
#include <algorithm>
#include <iterator>

#include "formats/program_builder.h"
#include "formats/translator.h"

namespace sampan::formats {
namespace {

void name_mask_dtype(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  const int64_t code = op.number("out_dtype").integer();
  const std::optional<DType> dtype = dtype_with_code(code);
  set_attribute(operation, string("out_dtype", dtype ? text(*dtype) : text(code)));
}

// Runs a block on each slice of the inputs' first axis, and stacks its outputs. The block has the op's names for those,
// and two for each state. It becomes a loop over the number of steps taken, the states and a list for each output.
class StepLoop {
 public:
  StepLoop(Translator& translator, const OpDesc& op) : translator_(translator), op_(op) {}

  void emit() {
    const Names &inputs = op_.input("inputs"), &states = op_.input("initial_states"), &outputs = op_.output("outputs");
    check(!inputs.empty() && op_.strings("states").size() == states.size() &&
              op_.strings("ex_states").size() == states.size(),
          op_.type, "it needs an input, and two names for each state");
    zero_ = translator_.emit("full", {}, {int_array("shape", {}), int32("value", 0), dtype_attribute(DType::kInt64)});
    count_ = translator_.emit("gather", {translator_.emit("shape64", {translator_.read(inputs[0])}), zero_, zero_});
    Operation loop{"while", {translator_.emit("less_than", {zero_, count_}), zero_}, {}, {}};
    for (const std::string_view state : states) loop.operands.push_back(translator_.read(state));
    for (size_t i = 0; i < outputs.size(); ++i) {
      loop.operands.push_back(translator_.emit("create_array", {}, {string("dtype", "Undefined")}));
    }
    Translator::Variables whole;
    for (const std::string_view input : inputs) whole[input] = translator_.read(input);
    translate_step(whole, loop.operands.size() - 1);
    for (const auto& [input, value] : whole) translator_.variables()[input] = value;
    loop.blocks.push_back(std::move(body_));
    const std::vector<Result> results = loop.results = new_values(loop.operands.size() - 1);
    translator_.emit(std::move(loop));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueNumber list = results[1 + states.size() + i].number;
      const ValueNumber steps =
          translator_.emit("array_to_tensor", {list}, {int32("axis", 0), flag("use_stack", true)});
      translator_.variables()[outputs[i]] =
          is_reversed() ? translator_.emit("flip", {steps}, {int32("axis", 0)}) : steps;
    }
  }

 private:
  bool is_reversed() const { return op_.number("reverse").integer() != 0; }

  std::vector<Result> new_values(size_t count) {
    std::vector<Result> values(count);
    for (Result& value : values) value.number = translator_.new_value();
    return values;
  }

  ValueNumber add(std::string name, std::vector<ValueNumber> operands, std::vector<Attribute> attributes = {}) {
    body_.operations.push_back({std::move(name), std::move(operands), std::move(attributes), new_values(1)});
    return body_.operations.back().results[0].number;
  }

  void translate_step(const Translator::Variables& inputs, size_t carried) {
    body_.arguments = new_values(carried);
    auto argument = body_.arguments.begin();
    const ValueNumber taken = (argument++)->number, next = add("increment", {taken}, {int32("value", 1)});
    const ValueNumber time = is_reversed() ? add("subtract", {count_, next}) : taken;
    for (const auto& [input, value] : inputs) translator_.variables()[input] = add("gather", {value, time, zero_});
    for (const std::string_view state : op_.strings("ex_states")) translator_.variables()[state] = (argument++)->number;
    std::ranges::move(translator_.translate(op_.number("sub_block", -1).integer()),
                      std::back_inserter(body_.operations));
    body_.yields = {add("less_than", {next, count_}), next};
    for (const std::string_view state : op_.strings("states")) body_.yields.push_back(translator_.read(state));
    for (const std::string_view output : op_.output("outputs")) {
      body_.yields.push_back(add("array_write", {(argument++)->number, translator_.read(output), taken}));
    }
  }

  Translator& translator_;
  const OpDesc& op_;
  ValueNumber zero_ = kAbsent;
  ValueNumber count_ = kAbsent;
  Block body_;
};

void step_loop(Translator& translator, const OpDesc& op, Operation& /*operation*/) { StepLoop(translator, op).emit(); }

constexpr LegacyRule kRules[] = {
    {"recurrent", kByFunction, "", "", "", step_loop},
    {"rnn_memory_helper", "assign"},
    {"rnn", "", "Input PreState* WeightList* SequenceLength", "Out DropoutState State*", "is_test<-=1"},
    {"lstm", "", "Input H0 C0 Weight Bias", "Hidden Cell",
     "use_peepholes=1 gate_activation=sigmoid cell_activation=tanh candidate_activation=tanh"},
    {"gru", "", "Input H0 Weight Bias", "- - - Hidden", "activation=tanh gate_activation=sigmoid"},
    {"gru_unit", "", "Input HiddenPrev Weight Bias", "- - Hidden", "activation=2 gate_activation=1"},
    {"lstm_unit", "", "X C_prev", "C H", "forget_bias=0"},
    {"crf_decoding", "", "Emission Transition Label Length", "ViterbiPath"},
    {"viterbi_decode", "", "Input Transition Length", "Scores Path", "include_bos_eos_tag=1"},
    {"gather_tree", "", "Ids Parents"},

    {"lod_reset", "", "X Y"},
    {"sequence_pool", "", "X", "Out", "pooltype=AVERAGE pad_value=0"},
    {"sequence_softmax"},
    {"sequence_conv", "", "X PaddingData Filter", "Out",
     "context_length<contextLength context_start<contextStart=0 context_stride<contextStride=1 "
     "padding_trainable<paddingTrainable"},
    {"row_conv", "", "X Filter"},
    {"sequence_enumerate", "", "X", "Out", "pad_value=0"},
    {"sequence_expand", "", "X Y", "Out", "ref_level=-1"},
    {"sequence_expand_as", "", "X Y"},
    {"sequence_pad", "", "X PadValue", "Out Length", "padded_length=-1"},
    {"sequence_unpad", "", "X Length"},
    {"sequence_reverse", "", "X", "Y"},
    {"sequence_concat", "", "X*"},
    {"sequence_slice", "", "X Offset Length"},
    {"sequence_reshape"},
    {"sequence_erase"},
    {"sequence_mask", "", "X MaxLenTensor|@maxlen=-1", "Y", "", name_mask_dtype},
    {"im2sequence", "", "X Y", "Out", "strides=1,1 paddings=0,0,0,0"},
    {"ctc_align", "", "Input InputLength", "Output OutputLength", "blank=0 merge_repeated=1 padding_value=0"},

    {"fft_c2c"},
    {"fft_r2c"},
    {"fft_c2r", "", "X", "Out", "last_dim_size=0"},
    {"frame", "", "X", "Out", "axis=-1"},
    {"overlap_add", "", "X", "Out", "axis=-1"},
    {"stft", "", "X Window"},
};

}  // namespace

std::span<const LegacyRule> legacy_sequence() { return kRules; }

}  // namespace sampan::formats
