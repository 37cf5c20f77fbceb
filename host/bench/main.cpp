#include <boost/json/serialize.hpp>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "host/bench/cold.h"
#include "host/bench/decode.h"
#include "host/bench/lookup.h"
#include "host/bench/next_turn.h"
#include "host/bench/options.h"
#include "host/bench/table.h"

namespace tf::bench {
namespace {

namespace json = boost::json;

std::string first_model(const Endpoint& endpoint) {
  const std::optional<std::string> id = text_at(endpoint.get("/v1/models"), "/data/0/id");
  if (!id) throw std::runtime_error("the server lists no model; name one with --model");
  return *id;
}

std::vector<Cell> list_cells(const Options& options) {
  std::vector<Cell> cells;
  if (options.cold_only || options.next_turn_only) return cells;
  for (const std::string& prompt : options.prompts) {
    for (const std::string& sampling : options.samplings) {
      for (const int streams : options.levels) cells.push_back({prompt, sampling, streams});
    }
  }
  return cells;
}

bool run(Options options) {
  const Endpoint endpoint(options.url, options.api_key, options.timeout_seconds);
  if (options.model.empty()) options.model = first_model(endpoint);

  bool ok = true;
  Table table(std::cout);
  const auto record = [&](Row row, json::array& rows) {
    ok = ok && row.problems.empty();
    if (!options.json) table.print(row);
    row.fields["problems"] = json::array(row.problems.begin(), row.problems.end());
    rows.emplace_back(std::move(row.fields));
  };
  json::array cells;
  json::array cold;
  json::array next_turn;
  DecodeBench decode(endpoint, options);
  for (const Cell& cell : list_cells(options)) record(decode.run(cell), cells);
  for (const int length : options.cold) record(run_cold(endpoint, options, length), cold);
  for (const int length : options.next_turn) record(run_next_turn(endpoint, options, length), next_turn);

  if (options.json) {
    const json::object report{{"model", options.model},
                              {"tokens", options.tokens},
                              {"repeats", options.repeats},
                              {"shared_prompt", options.shared_prompt},
                              {"cells", cells},
                              {"cold", cold},
                              {"next_turn", next_turn},
                              {"ok", ok}};
    std::cout << json::serialize(report) << '\n';
  }
  return ok;
}

}  // namespace
}  // namespace tf::bench

int main(int argc, char** argv) try {
  tf::bench::Options options;
  if (const std::optional<int> status = tf::bench::parse_options(argc, argv, options)) return *status;
  return tf::bench::run(std::move(options)) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "tf-bench: " << error.what() << '\n';
  return 2;
}
