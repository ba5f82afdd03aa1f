#include "backends/cpu/instruction_set.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "sampan/error.h"

namespace sampan::cpu {
namespace {

struct InstructionSet {
  std::string_view name;
  bool is_supported = false;
};

// The best first. "wide" is the AVX-512 tiling on AVX2 instructions, which only tests build and ask for.
SmallVector<InstructionSet> instruction_sets() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return {{"avx512", avx512}, {"avx2", avx2}, {"baseline", true}, {"wide", avx2}};
#else
  return {{"baseline", true}};
#endif
}

// Beside this library, and named after it.
std::string library_path(std::string_view isa) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&instruction_sets), &self);
  const std::string_view path = self.dli_fname;
  return text(path.substr(0, path.rfind(".so")), "_cpu_", isa, ".so");
}

std::string_view choose() {
  const char* wanted = std::getenv("SAMPAN_CPU_ISA");
  const bool is_free = wanted == nullptr || *wanted == '\0';
  SmallVector<std::string_view> usable;
  for (const auto [name, is_supported] : instruction_sets()) {
    if (!is_supported || access(library_path(name).c_str(), F_OK) != 0) continue;
    if (is_free || name == wanted) return name;
    usable.push_back(name);
  }
  check(is_free, "SAMPAN_CPU_ISA", "it is \"", is_free ? "" : wanted, "\", but this CPU and build have only ", usable);
  return "baseline";
}

const IsaKernels* load(std::string_view isa) {
  void* library = dlopen(library_path(isa).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "sampan_cpu_kernels") : nullptr;
  if (entry == nullptr)
    fail(ErrorKind::kRuntime, "cpu", "cannot load its kernels: ", static_cast<const char*>(dlerror()));
  return reinterpret_cast<const IsaKernels* (*)()>(entry)();
}

}  // namespace

std::string_view isa_name() {
  static const std::string_view name = choose();
  return name;
}

const IsaKernels& isa_kernels() {
  static const IsaKernels* const kernels = load(isa_name());
  return *kernels;
}

}  // namespace sampan::cpu
