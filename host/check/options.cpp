#include "host/check/options.h"

#include <CLI/CLI.hpp>

namespace tf::check {

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Holds a plugin to the ABI's rules, then its kernels to the kernel contract.", "tf-check");
  app.set_version_flag("--version", "tf-check " TF_VERSION);
  app.add_option("PLUGIN", options.plugin, "The plugin's .so file")->required();
  app.add_option("--model", options.model, "A checkpoint, to check exactness and snapshots on");
  app.add_option("--target", options.target, "Whose kernels to run: auto, cpu or cuda")->capture_default_str();
  app.add_option("--filter", options.filter, "Only kernels whose name holds one of these, separated by commas");
  app.add_option("--seed", options.seed, "Of all random inputs")->capture_default_str();
  app.add_option("--timeout", options.timeout, "Seconds of silence that make a hang (default: 30 to load, else 600)")
      ->check(CLI::Range(0.01, 1e6));
  app.add_flag("--in-process", options.in_process, "Start no child processes, for a debugger");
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
