#pragma once

#include <string>

#include "formats/model.h"
#include "formats/program.h"

namespace sampan::formats {

bool is_importable(std::string_view name);
// Lists, in one error, all the operations that there is no rule for. `path` is the file that errors name.
void check_importable(const Program& program, const std::string& path);
// The parameters must have their tensors.
Model import_program(const Program& program, const std::string& path);

}  // namespace sampan::formats
