#include "host/check/options.h"

#include <CLI/CLI.hpp>

namespace tf::check {

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Checks a plugin's tables, then holds its kernels to the kernel contract.", "tf-check");
  app.add_option("PLUGIN", options.plugin, "The plugin's .so file")->required();
  app.add_option("--target", options.target, "Whose kernels to run: auto, cpu or cuda")->capture_default_str();
  app.add_option("--filter", options.filter, "Only kernels whose name holds one of these, separated by commas");
  app.add_option("--seed", options.seed, "Of all random inputs")->capture_default_str();
  app.add_flag("--small", options.small, "Few and small shapes, for CI and sanitizers");
  app.add_flag("--json", options.json, "Print the report as JSON");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return options;
}

}  // namespace tf::check
