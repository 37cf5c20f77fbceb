// Whether the cases and the image agree on what kernels there are.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/contract/case.h"
#include "sdk/contract/gates.h"

namespace tf::sdk::contract {

using Names = std::set<std::string>;

// In `pattern`, * stands for any run of characters.
bool matches(std::string_view pattern, std::string_view name);

class Coverage {
 public:
  // `image` names the plugin's GPU functions. With `required`, one that has no case fails.
  Coverage(const std::vector<Case>& cases, Names image, bool required);

  // Takes note of what a case launched, and says whether that is all that it declares.
  Outcome confirm(const Case& entry, const Names& launched);

  struct Finding {
    std::string name;
    Outcome outcome;
  };
  // The kernels that are not under contract, then a line for the whole image. `all_ran`: every GPU case has run at its
  // served shapes, so that a kernel which was never launched is not covered either. `hopper`: Hopper-only ones too.
  std::vector<Finding> findings(bool all_ran, bool hopper = true) const;

 private:
  const std::vector<Case>& cases_;
  const Names image_;
  const bool required_;
  Names confirmed_;
};

}  // namespace tf::sdk::contract
