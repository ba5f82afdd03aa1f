#pragma once

// NOTE [Inference only]
// libsampan_inference is linked from libsampan's objects, and keeps only what its API reaches. Two kinds of table would
// reach training code all the same: the derivatives in op records, and the gradient entries among the kernels. So a
// source that sets `.vjp` or includes this header is compiled a second time, with those entries left empty.
namespace sampan {

#ifdef SAMPAN_INFERENCE_ONLY
constexpr bool kTrains = false;
#else
constexpr bool kTrains = true;
#endif

// A table entry that no imported model can use.
template <class Entry>
static constexpr Entry for_training(Entry entry) {
  return kTrains ? entry : Entry{};
}

}  // namespace sampan
