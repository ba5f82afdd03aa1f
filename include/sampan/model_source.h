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

// A model from one of its files, their prefix or their folder. Files that are missing are left for loading to report.
ModelSource find_model(const std::string& path);
// From the program and its weights, or from a folder and a prefix in it.
ModelSource find_model(const std::string& first, const std::string& second);

inline ModelSource model_in_memory(std::string_view program, std::string_view weights) {
  return {"the program in memory", "the weights in memory", program, weights};
}

}  // namespace sampan
