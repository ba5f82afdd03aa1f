#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace paddle {

// Names of Paddle's passes. They are hints: the lists start empty, and sampan's own passes always run.
class PaddlePassBuilder {
 public:
  const std::vector<std::string>& AllPasses() const { return passes_; }
  void SetPasses(const std::vector<std::string>& passes) { passes_ = passes; }
  void ClearPasses() { passes_.clear(); }
  void AppendPass(const std::string& name) { passes_.push_back(name); }
  void InsertPass(size_t index, const std::string& name) {
    passes_.insert(passes_.begin() + std::min(index, passes_.size()), name);
  }
  void DeletePass(size_t index) {
    if (index < passes_.size()) passes_.erase(passes_.begin() + index);
  }
  void DeletePass(const std::string& name) {
    passes_.erase(std::remove(passes_.begin(), passes_.end(), name), passes_.end());
  }
  const std::vector<std::string>& AnalysisPasses() const { return analysis_passes_; }
  void AppendAnalysisPass(const std::string& name) { analysis_passes_.push_back(name); }
  void TurnOnDebug() {}
  std::string DebugString() const {
    std::string lines;
    for (const std::string& name : passes_) lines += name + '\n';
    return lines;
  }

 private:
  std::vector<std::string> passes_;
  std::vector<std::string> analysis_passes_;
};

using PassStrategy = PaddlePassBuilder;

}  // namespace paddle
