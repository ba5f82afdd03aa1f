// Runs every test, or those whose names hold the first argument.
#include "testing.h"

#include <atomic>
#include <cstdio>
#include <exception>
#include <string_view>
#include <vector>

namespace testing {
namespace {

struct Test {
  const char* name;
  void (*body)();
};

std::vector<Test>& all_tests() {
  static std::vector<Test> tests;
  return tests;
}

std::atomic<int> failure_count;

bool passes(const Test& test) {
  failure_count = 0;
  try {
    test.body();
  } catch (const std::exception& error) {
    std::printf("uncaught exception: %s\n", error.what());
    return false;
  }
  return failure_count == 0;
}

}  // namespace

bool add_test(const char* name, void (*body)()) {
  all_tests().push_back({name, body});
  return true;
}

void Failure::operator&(const Message& detail) const {
  ++failure_count;
  std::printf("%s:%d: %s %s\n", file, line, what.c_str(), detail.text().c_str());
}

}  // namespace testing

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string_view filter = argc > 1 ? argv[1] : "";
  int passed = 0, failed = 0;
  for (const auto& test : testing::all_tests()) {
    if (std::string_view(test.name).find(filter) == std::string_view::npos) continue;
    if (testing::passes(test)) {
      ++passed;
    } else {
      ++failed;
      std::printf("FAILED %s\n", test.name);
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}
