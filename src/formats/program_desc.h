#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/program.h"

// A program of Paddle 1.x or 2.x (.pdmodel, __model__) as plain data. Its names point into the file's bytes.
namespace sampan::formats {

inline constexpr size_t kMaxLegacyEntries = 1 << 20;

using Names = std::vector<std::string_view>;

struct Slot {
  std::string_view name;
  Names variables;
};

struct OpDesc {
  std::string_view type;
  // An attribute that names variables is an input too.
  std::vector<Slot> inputs, outputs;
  // One that names a block is the block's index.
  std::vector<Attribute> attributes;
  // The attributes that are lists of strings.
  std::vector<Slot> string_lists;

  // Empty for a slot that is missing.
  const Names& input(std::string_view slot) const;
  const Names& output(std::string_view slot) const;
  const Names& strings(std::string_view attribute) const;
  // Null if it is missing.
  const Attribute* attribute(std::string_view name) const;
  // The first number of an attribute.
  Scalar number(std::string_view name, const Scalar& otherwise = 0) const;
};

struct VarDesc {
  enum Kind : int64_t { kTensor = 7, kSelectedRows = 8, kTensorArray = 13 };
  std::string_view name;
  int64_t kind = 0;
  // Of a tensor or an array's elements. Only those of inputs and parameters can be trusted.
  std::optional<Spec> spec;
  int64_t lod_level = 0;
  bool persistable = false;
  bool stop_gradient = false;
};

struct BlockDesc {
  // Less than the block's own index, and -1 for the first.
  int64_t parent = -1;
  std::unordered_map<std::string_view, VarDesc> variables;
  std::vector<OpDesc> ops;
};

// It has at least one block.
struct ProgramDesc {
  std::vector<BlockDesc> blocks;
};

// Whether the bytes start as such a program does, and as no JSON can.
bool is_program_desc(std::string_view bytes);
ProgramDesc read_program_desc(std::string_view bytes);

// The `TensorDesc` message, which the weights files use too.
std::optional<Spec> read_tensor_desc(std::string_view bytes);
std::string to_tensor_desc(const Spec& spec);
std::optional<DType> dtype_with_code(int64_t code);

}  // namespace sampan::formats
