#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sampan {

// Where a model is stored. Its format is told from the content.
struct ModelSource {
  // A .json, .pdmodel or __model__ file.
  std::string program_path;
  // One file, or a folder with a file for each parameter. A program with no parameters needs neither.
  std::string weights_path{};
  // What is set here is read in place of the file, whose path then only names it in errors. Loading keeps no pointer.
  std::optional<std::string_view> program_bytes{};
  std::optional<std::string_view> weights_bytes{};
};

}  // namespace sampan
