#pragma once

#include <cstdint>

namespace sampan::cpu {

// One spatial axis of a sliding window. Output position `o` reads, at tap `t`, the input position
// `o * stride - pad + t * dilation`; positions outside [0, input) are padding. The padding after the end follows from
// `output`, so it needs no field.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;
};

// A window over channels-last images: x is [batch, height.input, width.input, in_channels] and y is
// [batch, height.output, width.output, out_channels]. Weights are row-major
// [out_channels, in_channels / groups, height.kernel, width.kernel].
struct Window {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  WindowAxis height;
  WindowAxis width;
};

}  // namespace sampan::cpu
