// Recurrent layers, ragged data and signals.
#include "formats/program_builder.h"
#include "formats/translator.h"

namespace sampan::formats {
namespace {

void name_mask_dtype(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  const int64_t code = op.number("out_dtype").integer();
  const std::optional<DType> dtype = dtype_with_code(code);
  set_attribute(operation, string("out_dtype", dtype ? text(*dtype) : text(code)));
}

constexpr LegacyRule kRules[] = {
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
