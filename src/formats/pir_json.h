#pragma once

#include <cstdint>
#include <string>

#include "formats/program.h"

// The .json form of a program, which Paddle 3 exports.
namespace sampan::formats {

inline constexpr int64_t kMaxProgramBytes = int64_t{256} << 20;
inline constexpr int kMaxJsonNesting = 128;

Program read_pir_json(const std::string& path);
std::string to_pir_json(const Program& program);

}  // namespace sampan::formats
