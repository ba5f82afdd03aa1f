#pragma once

#include <cstdint>

#include "sampan/tensor.h"

// Note [Random keys]
// A random op is a pure function of a key: an int64 tensor that holds a seed and the number of the draw. Element i is
// made from Philox at position i, so it does not depend on threads. Only `next_key` reads and advances the generator.
// So a captured graph draws anew on each run, and a derivative that has the key can make the same numbers again.
namespace sampan {

// The whole state of the process's generator.
struct RandomState {
  uint64_t seed = 0;
  uint64_t draws = 0;
};

// Unless it is set, the seed comes from the operating system.
RandomState random_state();
void set_random_state(RandomState state);
inline void seed(uint64_t value) { set_random_state({.seed = value}); }

Tensor next_key();
// Leaves the generator alone, and gives the same numbers each time.
Tensor fixed_key(uint64_t seed);

// In [low, high).
Tensor uniform(const Shape& shape, double low = 0, double high = 1, DType dtype = DType::kFloat32,
               const Tensor& key = next_key());
Tensor normal(const Shape& shape, double mean = 0, double deviation = 1, DType dtype = DType::kFloat32,
              const Tensor& key = next_key());
// The normal distribution restricted to [low, high].
Tensor truncated_normal(const Shape& shape, double mean, double deviation, double low, double high,
                        DType dtype = DType::kFloat32, const Tensor& key = next_key());
// int64 in [low, high).
Tensor randint(const Shape& shape, Size low, Size high, const Tensor& key = next_key());
Tensor randperm(Size count, const Tensor& key = next_key());
// Ones and zeros in the probabilities' dtype.
Tensor bernoulli(const Tensor& probabilities, const Tensor& key = next_key());
// Indices into the last axis of `weights`, which need not sum to one.
Tensor multinomial(const Tensor& weights, Size count, bool replacement, const Tensor& key = next_key());

// Zeroes elements with that probability and multiplies the others by `scale`. With `axes`, the choice varies along
// those alone.
Tensor dropout(const Tensor& x, double probability, double scale, const Ints& axes = {},
               const Tensor& key = next_key());

}  // namespace sampan
