#pragma once

#include <memory>
#include <vector>

#include "compiler/memory_plan.h"
#include "core/device.h"
#include "graph/graph.h"

namespace sampan::compiler {

// A graph compiled for inference on the host, for all input shapes at once. Any number of threads may run it.
class Executable {
 public:
  // Called around each step. `run` must be called once, and gives the outputs.
  using Observer = FunctionRef<void(const Call& call, FunctionRef<std::span<const Tensor>()> run)>;

  // The graph has no updates, and nobody writes to its constants.
  explicit Executable(Graph graph);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  // The inputs must fit the graph's. An output may share memory with an input, a constant or another output.
  Tensors run(std::span<const Tensor> inputs, const Observer* observer = nullptr) const;
  // The same, and it may write to an input that nobody else holds.
  Tensors run_taking(Tensors inputs, const Observer* observer = nullptr) const;

 private:
  class Run;

  struct Step {
    Node node;
    // By input. A prepared kernel gets them without data.
    Tensors constants;
    std::unique_ptr<PreparedKernel> kernel;
    bool has_symbols = false;
    ValueIds last_uses;
  };

  void add_steps();
  void prepare(Step& step) const;
  void mark_last_uses();

  // Its nodes have become the steps, and it keeps only the constants that are outputs or give symbols.
  Graph graph_;
  MemoryPlan plan_;
  std::vector<Step> steps_;
};

}  // namespace sampan::compiler
