#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sdk/checkpoint/config.h"
#include "sdk/formats/weights.h"

namespace tf::sdk {

// What a quantizer's metadata says of a checkpoint's modules. Formats come from the tensors; this only checks them.
class Quantization {
 public:
  // From hf_quant_config.json or, failing that, the quantization_config in `config`. Throws TF_UNSUPPORTED for a
  // method, or a setting, under which the tensors would mean something else.
  Quantization(const tf_checkpoint& checkpoint, const Config& config);

  // Throws TF_UNSUPPORTED if the module is declared in an algorithm that has no Format.
  void check_algorithm(const std::string& module) const;
  // Throws TF_BAD_CHECKPOINT if it is declared otherwise than it is stored.
  void check_format(const std::string& module, Format stored) const;

 private:
  void read(const Config& settings);
  std::optional<Format> declared(const std::string& module) const;

  std::string file_;  // empty when nothing is declared
  std::optional<Format> uniform_;
  std::vector<std::string> excluded_;                    // globs
  std::unordered_map<std::string_view, Config> listed_;  // a name lives in the document that its Config holds
};

}  // namespace tf::sdk
