#pragma once

#include "graph/op.h"
#include "sampan/ops/detection.h"

// Each op takes the tensors of its function. Those with kernels take floats of one dtype, float32 or float64.
namespace sampan {

struct MulticlassNms {
  DetectionOptions options;
  Suppression suppression;
};
struct MatrixNms {
  DetectionOptions options;
  ScoreDecay decay;
};
extern const Op kMulticlassNms, kMatrixNms;
// With a Suppression, ProposalOptions and PyramidOptions.
extern const Op kNms, kGenerateProposals, kDistributeProposals;

// Named compositions, with BoxCoding, PriorOptions, YoloOptions and DeformOptions. Variances have the priors' shape.
extern const Op kBoxCoder, kPriorBox, kYoloBox, kDeformConvolution;

struct RoiPooling {
  RoiOptions options;
  // psroi_pool, and not roi_align.
  bool position_sensitive = false;
  // Of x, for kRoiSpread.
  Shape shape;
  void map_sizes(SizeMap map) { map(shape); }
};
// kRoiSpread is the adjoint of kRoiAverage. kRoiMax also gives each maximum's row-major position in x, or else -1.
extern const Op kRoiAverage, kRoiSpread, kRoiMax;

// Each list has two values.
struct DeformedPatches {
  DeformOptions options;
  Ints kernel;
};
// (x, offset, mask): what each position's taps read, as channels in the order (group, tap, channel of the group).
extern const Op kDeformedPatches;

// The dtype that the floating tensors among the arguments promote to. Undefined ones are skipped.
DType common_float(const char* op, std::initializer_list<Tensor> tensors);
// Checks that boxes are [rows, 4].
void check_boxes(const char* op, const Tensor& boxes);
// Checks `counts`, and gives its length.
Size image_count(const char* op, const Tensor& counts);

}  // namespace sampan
