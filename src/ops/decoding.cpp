#include "ops/decoding.h"

#include "graph/apply.h"
#include "ops/indexing.h"
#include "ops/widening.h"

namespace sampan {

const Op kViterbi{
    .name = "viterbi",
    .traits = kConstant,
    .infer = [](const Call& call) -> Specs {
      const Tensor &emissions = call.input(0), &extents = call.input(1);
      const bool is_ragged = emissions.rank() == 2;
      check((is_ragged || emissions.rank() == 3) && emissions.size(-1) != 0, "viterbi", "the emissions are ",
            emissions.shape(), "; they need two or three axes, and at least one tag");
      check(extents.rank() == 1 && (is_ragged ? extents.size(0) != 0 : may_equal(extents.size(0), emissions.size(0))),
            "viterbi", "the emissions are ", emissions.shape(), " and their lengths or offsets ", extents.shape());
      const Size tags = emissions.size(-1);
      check(may_equal(call.input(2).shape(), {tags, tags}) && may_equal(call.input(3).shape(), Shape{tags}) &&
                may_equal(call.input(4).shape(), Shape{tags}),
            "viterbi", "the transitions, starts and stops are ", call.input(2).shape(), ", ", call.input(3).shape(),
            " and ", call.input(4).shape(), ", for ", tags, " tags");
      return {Spec{Shape(emissions.shape().begin(), emissions.shape().end() - 1), DType::kInt64},
              Spec{{is_ragged ? extents.size(0) - 1 : emissions.size(0)}, emissions.dtype()}};
    },
};

const Op kTraceBeams{
    .name = "gather_tree",
    .traits = kConstant,
    .infer = [](const Call& call) -> Specs { return {call.input().spec()}; },
};

Tensors viterbi(const Tensor& emissions, const Tensor& extents, const Tensor& transitions, const Tensor& start,
                const Tensor& stop) {
  check_type(is_floating(emissions.dtype()), "viterbi", "the emissions are ", emissions.dtype(), ", not floats");
  const DType dtype = widened(emissions.dtype());
  const Tensors best = apply_all(kViterbi, {widen(emissions), as_index("viterbi", extents), cast(transitions, dtype),
                                            cast(start, dtype), cast(stop, dtype)});
  return {best[0], cast(best[1], emissions.dtype())};
}

Tensor gather_tree(const Tensor& ids, const Tensor& parents) {
  check(ids.rank() == 3 && may_equal(ids.shape(), parents.shape()), "gather_tree", "the ids are ", ids.shape(),
        " and the parents ", parents.shape(), "; both must be [time, batch, beams]");
  return take_along_axis(ids, apply(kTraceBeams, {as_index("gather_tree", parents)}), 2, "gather_tree");
}

}  // namespace sampan
