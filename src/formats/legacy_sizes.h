#pragma once

#include <optional>
#include <vector>

#include "formats/program.h"

// Paddle runs a program on whatever sizes it is given, and takes each rank as it comes. Published models rely on
// both: text recognisers declare one width and read any, and MTCNN's outputs lose two axes only for the smallest image.
namespace sampan::formats {

// Makes unknown the fixed sizes of the inputs that are likely to vary, and says whether there were any.
bool open_input_sizes(Program& program);

// Paddle 3 ignores declared sizes too, but writes those that it knows into the operations. This says whether the
// program is convolutional and has none of the operations that hold them.
bool suits_any_image(const Program& program);

// Every one with constant axes, in a program of Paddle 3. The translator marks those of a legacy program.
void mark_unsure_squeezes(Program& program);
// Takes from the outputs the squeezes whose effect depends on the run. Returns their axes, by output.
std::vector<std::optional<Ints>> defer_squeezes(Program& program);

}  // namespace sampan::formats
