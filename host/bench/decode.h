#pragma once

#include <map>

#include "host/bench/endpoint.h"
#include "host/bench/options.h"
#include "host/bench/row.h"
#include "host/bench/workload.h"

namespace tf::bench {

// Times cells of concurrent streams, and compares their replies with solo runs.
class DecodeBench {
 public:
  // Both must outlive it.
  DecodeBench(const Endpoint& endpoint, const Options& options) : endpoint_(endpoint), options_(options) {}

  Row run(const Cell& cell);

 private:
  std::vector<Post> requests(const Cell& cell, int tokens, Drafts drafts = Drafts::kServersChoice) const;
  std::vector<StreamResult> run_solo(const Cell& cell, Drafts drafts);

  const Endpoint& endpoint_;
  const Options& options_;
  std::map<Post, StreamResult> solo_runs_;
};

}  // namespace tf::bench
