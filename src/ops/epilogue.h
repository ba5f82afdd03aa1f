#pragma once

#include <cstdint>

namespace sampan {

// What a fused kernel does to each sum before it stores it:
//
//   activation(sum + bias + residual before) * scale + shift + residual after
struct Epilogue {
  enum class Activation : uint8_t {
    kNone,
    kClip,         // To [alpha, beta], so ReLU has an infinite beta.
    kLeakyRelu,    // With the slope alpha.
    kHardsigmoid,  // alpha * x + beta, clipped to [0, 1].
    kHardswish,
    kSigmoid,
    kSilu,
    kTanh,
    kGelu,
    kGeluTanh,
  };
  enum class Residual : uint8_t { kNone, kBefore, kAfter };

  Activation activation = Activation::kNone;
  Residual residual = Residual::kNone;
  float alpha = 0;
  float beta = 0;
  float scale = 1;
  float shift = 0;

  bool rescales() const { return scale != 1 || shift != 0; }
  bool is_empty() const { return activation == Activation::kNone && residual == Residual::kNone && !rescales(); }
};

}  // namespace sampan
