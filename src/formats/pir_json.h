#pragma once

#include <cstdint>
#include <string>

#include "formats/program.h"

// The .json form of a program, which Paddle 3 exports.
namespace sampan::formats {

inline constexpr int kMaxJsonNesting = 512;

// `path` is the file that errors name.
Program read_pir_json(std::string_view bytes, const std::string& path);
std::string to_pir_json(const Program& program);

}  // namespace sampan::formats
