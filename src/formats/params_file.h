#pragma once

#include <string>
#include <vector>

#include "formats/files.h"
#include "formats/program.h"
#include "sampan/model_source.h"

// A .pdiparams file holds tensor records with no names, in the order of the parameters' sorted names.
namespace sampan::formats {

// Sorts the parameters, and gives each its tensor. The file must hold just what their specs say.
void read_parameters(const ModelSource& source, std::vector<Parameter>& parameters);
void write_parameters(OutputFile& file, std::vector<Parameter> parameters);

// One record alone, as `save(tensor, use_binary_format=True)` stores it.
std::string to_record(const Tensor& tensor);
Tensor read_record(InputFile& file);

}  // namespace sampan::formats
