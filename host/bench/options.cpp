#include "host/bench/options.h"

#include <CLI/CLI.hpp>

namespace tf::bench {

std::optional<int> parse_options(int argc, char** argv, Options& options) {
  CLI::App app("Measures an OpenAI-style server's speed, and whether concurrent replies equal their solo runs.",
               "tf-bench");
  app.set_version_flag("--version", "tf-bench " TF_VERSION);
  app.footer(
      "There is a cell for each prompt, sampling and level. The exit status is 1 if a request failed or a\n"
      "comparison was not equal, and 2 if the benchmark could not run.");
  const auto number = [&](const char* name, int& value, const char* help) {
    app.add_option(name, value, help)->check(CLI::Range(1, 1 << 20))->capture_default_str();
  };
  const auto list = [&](const char* name, auto& values, const char* help) {
    return app.add_option(name, values, help)->delimiter(',')->capture_default_str();
  };

  app.add_option("--url", options.url, "The server, such as http://127.0.0.1:8080")->required();
  app.add_option("--model", options.model, "By default, the first that the server lists");
  app.add_option("--api-key", options.api_key, "Sent as a bearer token");
  number("--timeout", options.timeout_seconds, "Seconds of silence that fail a request");

  CLI::Option* prompts = list("--prompts", options.prompts, "A raw code completion; a chat with thinking off")
                             ->check(CLI::IsMember({"code", "chat"}));
  app.add_flag_callback(
         "--mixed", [&] { options.prompts = {"mixed"}; }, "Alternate code and chat among a cell's streams")
      ->excludes(prompts);
  app.add_flag("--shared-prompt", options.shared_prompt, "One prompt for all streams, which flatters an MoE");
  list("--sampling", options.samplings, "Temperature 0; or 1 with top-p 0.95, over the top 20 or over all tokens")
      ->check(CLI::IsMember({"greedy", "top-k", "top-p"}));
  list("--levels", options.levels, "Streams at once")->check(CLI::Range(1, 1024));
  number("--tokens", options.tokens, "Tokens in each reply");
  number("--repeats", options.repeats, "Runs of each cell; figures are their medians");
  app.add_flag("--alone", options.alone, "Compare each reply's tokens with its solo run's");
  app.add_flag("--serial", options.serial, "Compare each solo run's tokens with a run without drafts");
  app.add_option("--bandwidth-gbs", options.bandwidth_gbs, "The device's read bandwidth, to print the share reached")
      ->check(CLI::PositiveNumber);

  CLI::Option* cold = app.add_option("--cold", options.cold, "Also time fresh prompts of these lengths, in tokens")
                          ->delimiter(',')
                          ->check(CLI::Range(1, 1 << 22));
  app.add_flag("--cold-only", options.cold_only, "Time only those")->needs(cold);
  CLI::Option* next_turn =
      app.add_option("--next-turn", options.next_turn, "Also time the next turn of chats of these lengths")
          ->delimiter(',')
          ->check(CLI::Range(1, 1 << 22));
  app.add_option("--pause", options.pause_seconds, "Seconds between a chat's turns")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  app.add_flag("--next-turn-only", options.next_turn_only, "Time only those")->needs(next_turn);
  app.add_flag("--json", options.json, "Print JSON instead of tables");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return std::nullopt;
}

}  // namespace tf::bench
