#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/tensor.h"

// A Paddle program as plain data, between the file formats on one side and the importer and exporter on the other.
// Operations have the names, operand order and attributes of Paddle 3. A size of -1 is unknown.
namespace sampan::formats {

struct Attribute {
  enum class Kind {
    kBool,
    kInt32,
    kInt64,
    kFloat32,
    kFloat64,
    kComplex,
    kString,
    kDType,
    kPlace,
    kArray,
    kIntArray,
    kOther,
  };
  std::string name;
  Kind kind = Kind::kOther;
  // A number, or the elements of an array or a place.
  std::vector<Scalar> numbers{};
  // A string, the name of a dtype, or the tag of another kind.
  std::string text{};
  // Of kArray.
  Kind element = Kind::kOther;
};

// Values are numbered from 1.
using ValueNumber = int64_t;
inline constexpr ValueNumber kAbsent = 0;

struct Result {
  ValueNumber number = kAbsent;
  // One for a tensor and any number for a list.
  std::vector<Spec> specs;
  bool is_list = false;
};

struct Operation;

// A branch or the body of a loop. It reads the values around it directly.
struct Block {
  std::vector<Result> arguments;
  std::vector<Operation> operations;
  // One that is absent has no value.
  std::vector<ValueNumber> yields;
};

inline constexpr int kMaxBlockNesting = 64;

struct Operation {
  std::string name;
  std::vector<ValueNumber> operands;
  std::vector<Attribute> attributes;
  std::vector<Result> results;
  std::vector<Block> blocks{};
};

// A tensor that is stored beside the program.
struct Parameter {
  std::string name;
  ValueNumber number = kAbsent;
  Spec spec;
  bool trainable = false;
  Tensor tensor{};
};

// Inputs are the "data" operations, and outputs the "fetch" ones.
struct Program {
  std::vector<Parameter> parameters;
  std::vector<Operation> operations;
};

}  // namespace sampan::formats
