#include "host/cli/options.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <limits>

#include "abi/latent.h"
#include "core/util/bytes.h"
#include "host/cli/foreign_words.h"
#include "host/generation/request/thinking.h"

namespace tf::host {
namespace {

namespace fs = std::filesystem;

constexpr int kUsageError = 2;
constexpr double kMaxCount = std::numeric_limits<int32_t>::max();

// The flags that are not yet in the shape that Options has.
struct Flags {
  std::vector<std::string> plugins;
  std::vector<std::string> models;
  std::vector<std::string> names;
  std::string chat_template;
  std::string precision;
  std::optional<double> memory_gib;
  std::optional<double> cache_gib;
  std::string cache_folder;
  std::optional<double> cache_disk_gib;
  bool vision_urls = false;
  std::vector<std::string> vision_addresses;
  std::optional<double> vision_cache_gib;
  core::ModelOptions model;  // what all models share
};

CLI::Validator between(double least, double most) {
  const auto check = [least, most](const std::string& text) {
    double value = 0;
    if (CLI::detail::lexical_cast(text, value) && value >= least && value <= most) return std::string();
    return fmt::format("must be a number from {} to {}, not {}", least, most, text);
  };
  return {check, ""};
}

// An unset shell variable must not quietly turn a key or a socket off.
CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "must not be empty" : ""); }, ""};
}

template <typename Value>
CLI::Option* add(CLI::App& app, const char* flag, const char* shown_as, Value& value, const char* help) {
  return app.add_option(flag, value, help)->option_text(shown_as)->allow_extra_args(false);
}

void add_plugin_flag(CLI::App& app, Flags& flags) {
  add(app, "--plugin", "DIR", flags.plugins, "A further folder of plugins; repeatable, and a later one wins");
}

void add_vision_flags(CLI::App& app, Flags& flags) {
  core::VisionOptions& vision = flags.model.vision;
  add(app, "--vision-max-images", "N", vision.max_images, "In one request (default: 64)")->check(between(0, kMaxCount));
  add(app, "--vision-max-videos", "N", vision.max_videos, "In one request (default: 8)")->check(between(0, kMaxCount));
  add(app, "--vision-image-tokens", "N", vision.image_tokens, "The most for each image (default: the model's limit)")
      ->check(between(1, kMaxCount));
  add(app, "--video-pruning-rate", "Q", vision.pruning_rate, "The share of a video's tokens to drop (default: 0)")
      ->check(between(0, 0.999));
  add(app, "--vision-cache-gib", "G", flags.vision_cache_gib, "Memory for images' rows (default: from what is free)")
      ->check(between(0, 1e6));
}

void add_url_flags(CLI::App& app, Flags& flags) {
  CLI::Option* urls = app.add_flag("--vision-urls", flags.vision_urls, "Fetch images and videos from http(s) URLs");
  add(app, "--vision-allow-address", "IP[/BITS]", flags.vision_addresses,
      "Fetch from this private address too; repeatable")
      ->needs(urls);
}

void add_checkpoint_flags(CLI::App& app, Flags& flags) {
  add_plugin_flag(app, flags);
  add(app, "-m,--model", "PATH|HUB_ID", flags.models, "A checkpoint (default: the bundled model)")->check(not_empty());
  add(app, "--engine", "PLUGIN", flags.model.engine, "The plugin to use, when several could serve");
  add(app, "--target", "auto|cpu|cuda", flags.model.target, "Where to run (default: auto)")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  add(app, "-t,--threads", "N", flags.model.threads, "For work on the CPU (default: as many as this process may use)")
      ->check(between(1, 4096));
}

void add_model_flags(CLI::App& app, Flags& flags) {
  add_checkpoint_flags(app, flags);
  add(app, "-c,--context", "N", flags.model.capacity.context, "Tokens of prompt and reply (default: the most that fit)")
      ->check(between(1, kMaxCount));
  core::DraftOptions& drafts = flags.model.drafts;
  CLI::Option* drafter =
      add(app, "--drafter", "PATH|HUB_ID", drafts.name, "A drafter (default: the model's companion, or its own)")
          ->check(not_empty());
  app.add_flag_callback(
         "--no-drafts", [&drafts] { drafts.enabled = false; }, "Decode one token a round")
      ->excludes(drafter);
  app.add_flag_callback(
      "--no-vision", [&flags] { flags.model.vision.enabled = false; }, "Leave a vision tower unloaded");
  add(app, "--prompt-cache-gib", "G", flags.cache_gib, "Memory for kept states; 0 is off (default: from what is free)")
      ->check(between(0, 1e6));
  CLI::Option* disk =
      add(app, "--prompt-cache-disk", "DIR", flags.cache_folder, "Keep states there too, over a restart")
          ->check(not_empty());
  add(app, "--prompt-cache-disk-gib", "G", flags.cache_disk_gib, "The most that folder may hold (default: 32)")
      ->check(between(1e-6, 1e6))
      ->needs(disk);
}

void add_parallel_flag(CLI::App& app, Flags& flags) {
  add(app, "--parallel", "N", flags.model.capacity.lanes, "Requests served at once (default: sized by memory)")
      ->check(between(1, kMaxCount));
}

void add_reply_flags(CLI::App& app, Flags& flags, Defaults& defaults) {
  SamplingOverrides& sampling = defaults.sampling;
  add(app, "--chat-template", "FILE", flags.chat_template, "A Jinja template to use in place of the checkpoint's");
  add(app, "--max-tokens", "N", defaults.max_tokens, "Longest reply (default: the rest of the context)")
      ->check(between(1, kMaxCount));
  add(app, "--temperature", "T", sampling.temperature, "0 is greedy (default, as for the next three: the checkpoint's)")
      ->check(between(0, 100));
  add(app, "--top-k", "K", sampling.top_k, "0 is off")->check(between(0, kMaxCount));
  add(app, "--top-p", "P", sampling.top_p, "1 is off")->check(between(1e-6, 1));
  add(app, "--min-p", "P", sampling.min_p, "0 is off")->check(between(0, 1));
  add(app, "--draft-depth", "N", defaults.draft_depth, "For measuring: always N drafts (default: as many as pay)")
      ->envname("TF_DRAFT_DEPTH")
      ->check(between(1, kMaxCount));
  app.add_flag_callback(
      "--thinking", [&defaults] { defaults.thinking = true; }, "Reason before answering (default: the template's way)");
  app.add_flag_callback(
      "--no-thinking", [&defaults] { defaults.thinking = false; }, "Answer at once");
  add(app, "--thinking-budget", "N", defaults.thinking_budget, "End the reasoning after N tokens (default: no limit)")
      ->check(between(0, kMaxCount));
  add(app, "--reasoning-effort", "LEVEL", defaults.reasoning_effort, "none, minimal, low, medium, high, xhigh or max")
      ->check(CLI::IsMember(std::vector<std::string>(kEfforts.begin(), kEfforts.end())).description(""));
}

void add_max_pixels_flag(CLI::App& app, Flags& flags) {
  add(app, "--max-pixels", "N", flags.model.latent.max_pixels,
      "A VAE's largest picture (default: 1048576, or 1024x1024)")
      ->check(between(core::kLeastLatentPixels, kMaxCount));
}

void add_vae_flags(CLI::App& app, Flags& flags) {
  add(app, "--precision", "fp32|split", flags.precision, "Of a VAE; split uses a GPU's tensor cores (default: fp32)")
      ->check(CLI::IsMember({"fp32", "split"}));
  add_max_pixels_flag(app, flags);
}

void add_recipe_flags(CLI::App& app, LatentFlags& latent) {
  CLI::Option* recipe =
      add(app, "--recipe", "NAME", latent.recipe, "How the picture is prepared and the rows are laid out")
          ->check(not_empty());
  app.add_flag_callback(
         "--idol", [&latent] { latent.recipe = "idol"; }, "Idol's condition rows, of a cut-out: --recipe idol")
      ->excludes(recipe);
}

void add_sampling_flags(CLI::App& app, LatentFlags& latent) {
  CLI::Option* noise =
      add(app, "--noise", "FILE", latent.noise, "Safetensors with the `noise` to sample with")->check(not_empty());
  add(app, "--seed", "N", latent.seed, "Draw that noise from a seed (default: 42)")
      ->check(between(0, 0x1p63))
      ->excludes(noise);
}

// What encode and decode share.
void add_job_flags(CLI::App& app, Flags& flags, LatentFlags& latent) {
  add_checkpoint_flags(app, flags);
  app.get_option("--model")->description("The VAE's checkpoint");
  add_vae_flags(app, flags);
  add_recipe_flags(app, latent);
  add(app, "-o,--output", "FILE", latent.output, "Where to write the result")->required()->check(not_empty());
  add(app, "--repeat", "N", latent.repeat, "For measuring: do it N times")->check(between(1, kMaxCount));
}

void add_latent_commands(CLI::App& app, Flags& flags, Options& options) {
  LatentFlags& latent = options.latent;
  CLI::App& encode = *app.add_subcommand("encode", "Turn a picture into a VAE's latent rows, as safetensors");
  encode.add_option("PICTURE", latent.input, "PNG, JPEG, WebP, GIF, BMP, TIFF, AVIF or HEIC")->required();
  add_job_flags(encode, flags, latent);
  add_sampling_flags(encode, latent);
  add(encode, "--save-prepared", "FILE", latent.prepared, "Also write the picture that the VAE saw, as a PNG")
      ->check(not_empty());
  encode.add_flag("--stages", latent.stages, "Also store the encoder's intermediate values");
  encode.callback([&options] { options.command = Command::kEncode; });

  CLI::App& decode = *app.add_subcommand("decode", "Turn latent rows back into a picture, as a PNG");
  decode.add_option("ROWS", latent.input, "What encode wrote, or any safetensors with `rows`")->required();
  add_job_flags(decode, flags, latent);
  CLI::Option* width = add(decode, "--width", "N", latent.width, "Of the picture (default: as the file says)");
  CLI::Option* height = add(decode, "--height", "N", latent.height, "Likewise");
  width->check(between(1, kMaxCount))->needs(height);
  height->check(between(1, kMaxCount))->needs(width);
  decode.callback([&options] { options.command = Command::kDecode; });
}

void add_access_flags(CLI::App& app, GateOptions& gate) {
  add(app, "--api-key", "KEY", gate.api_keys, "Require this key, or another that is given; repeatable")
      ->check(not_empty());
  add(app, "--api-key-file", "FILE", gate.api_key_file, "The same, one key a line")->check(not_empty());
  app.add_flag("--metrics-open", gate.metrics_open, "Serve /metrics without a key");
  add(app, "--cors", "ORIGIN", gate.origins, "Let this origin's web pages call the server; repeatable")->delimiter(',');
  add(app, "--allow-host", "NAME", gate.hosts, "Answer to this DNS name too; repeatable")->delimiter(',');
}

void add_limit_flags(CLI::App& app, Options& options) {
  http::Limits& limits = options.limits;
  add(app, "--max-queue", "N", options.gate.max_queue, "Requests that may wait for a lane (default: 512)")
      ->check(between(0, 1e6));
  add(app, "--max-connections", "N", limits.connections, "Open at once (default: 1024)")->check(between(1, 1e6));
  add(app, "--idle-seconds", "S", limits.idle_seconds, "How long a client may keep the server waiting (default: 120)")
      ->check(between(0.1, 1e6));
  add(app, "--drain-seconds", "S", limits.drain_seconds, "How long requests may go on after SIGTERM (default: 300)")
      ->check(between(0, 1e6));
}

void add_serve_flags(CLI::App& app, Flags& flags, Options& options) {
  add_model_flags(app, flags);
  add_vae_flags(app, flags);
  add_parallel_flag(app, flags);
  add(app, "--name", "NAME", flags.names, "The id to serve a model under; one for each --model")->check(not_empty());
  add(app, "--host", "HOST", options.host, "The address to listen on (default: 127.0.0.1)");
  add(app, "--port", "N", options.port, "0 picks a free one (default: 8080)")->check(between(0, 65535));
  add(app, "--socket", "PATH", options.socket, "A Unix socket, in place of TCP unless --host or --port is given")
      ->check(not_empty());
  add_access_flags(app, options.gate);
  add_limit_flags(app, options);
  app.add_flag("--watch", options.reload.watch, "Swap in a plugin's new build as soon as its files change");
  add(app, "--trial-seconds", "S", options.reload.trial_seconds, "When a new build's call has hung (default: 20)")
      ->check(between(0.01, 86400));
  add(app, "--watchdog-seconds", "S", options.reload.watchdog_seconds, "The same for any other; 0 is off (default: 30)")
      ->check(between(0, 86400));
  add_reply_flags(app, flags, options.defaults);
  add_vision_flags(app, flags);
  add_url_flags(app, flags);
}

std::optional<uint64_t> to_bytes(std::optional<double> gib) {
  return gib ? std::optional(static_cast<uint64_t>(*gib * core::kGiB)) : std::nullopt;
}

core::FetchOptions to_fetching(const std::vector<std::string>& addresses) {
  core::FetchOptions fetching;
  try {
    for (const std::string& address : addresses) fetching.allowed.push_back(core::parse_address_range(address));
  } catch (const core::InputError& error) {
    throw CLI::ValidationError("--vision-allow-address", error.what());
  }
  return fetching;
}

void resolve(Flags flags, Options& options) {
  const fs::path home = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  options.home = home;
  if (fs::is_directory(home / "plugins")) options.plugin_folders.push_back(home / "plugins");
  options.plugin_folders.insert(options.plugin_folders.end(), flags.plugins.begin(), flags.plugins.end());

  if (flags.models.empty() && (options.command == Command::kEncode || options.command == Command::kDecode)) {
    throw CLI::ValidationError("--model", "is required, since no VAE is bundled");
  }
  if (flags.models.empty()) flags.models.push_back(home / "models" / "demo");
  if (options.command != Command::kServe && flags.models.size() > 1) {
    throw CLI::ValidationError("--model", "this command takes one model");
  }
  if (!flags.names.empty() && flags.names.size() != flags.models.size()) {
    throw CLI::ValidationError("--name", "give one for each --model, or none");
  }
  flags.names.resize(flags.models.size());
  flags.model.latent.precision = flags.precision == "split" ? TF_PRECISION_SPLIT : TF_PRECISION_FP32;
  flags.model.chat_template = flags.chat_template;
  flags.model.memory_bytes = to_bytes(flags.memory_gib);
  if (!flags.model.drafts.name.empty()) flags.model.drafts.choice = core::DrafterChoice::kNamed;
  flags.model.cache = {to_bytes(flags.cache_gib), flags.cache_folder, to_bytes(flags.cache_disk_gib)};
  if (flags.model.cache.memory_bytes == 0U && !flags.cache_folder.empty()) {
    throw CLI::ValidationError("--prompt-cache-disk", "needs the prompt cache, which --prompt-cache-gib 0 turns off");
  }
  flags.model.vision.cache_bytes = to_bytes(flags.vision_cache_gib);
  if (flags.vision_urls) flags.model.vision.fetching = to_fetching(flags.vision_addresses);
  if (options.command == Command::kChat) flags.model.capacity.lanes = 1;
  for (size_t i = 0; i < flags.models.size(); ++i) {
    core::ModelOptions& model = options.models.emplace_back(flags.model);
    model.path = flags.models[i];
    model.name = flags.names[i];
  }
}

// `serve` is the program with no subcommand, and `help` is --help.
std::vector<std::string> without_command_aliases(std::vector<std::string> words) {
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty() && words.front() == "serve") words.erase(words.begin());
  return words;
}

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  Flags flags;
  CLI::App app("Serves language models from plugins, over OpenAI's and Anthropic's APIs.", "tf-host");
  app.set_version_flag("--version", "tf-host " TF_VERSION);
  app.require_subcommand(0, 1);
  app.footer("With no subcommand, or with `serve`, it serves. `help SUBCOMMAND` lists that one's flags.");
  add_serve_flags(app, flags, options);

  CLI::App& plugins = *app.add_subcommand("plugins", "List the plugins");
  add_plugin_flag(plugins, flags);
  plugins.add_flag("--json", options.json, "Print JSON");

  CLI::App& pull = *app.add_subcommand("pull", "Download a model and its drafter from the Hugging Face hub");
  add_plugin_flag(pull, flags);
  pull.add_option("HUB_ID", flags.models, "OWNER/NAME[@REVISION], and :QUANT for a GGUF")->required()->expected(1);
  pull.add_flag_callback(
      "--no-drafts", [&flags] { flags.model.drafts.enabled = false; }, "Leave the drafter out");
  pull.add_flag_callback(
      "--no-check", [&options] { options.checks_pull = false; }, "Download a model that no plugin here can load");

  CLI::App& plan = *app.add_subcommand("plan", "Show how a model would be served, without loading it");
  add_model_flags(plan, flags);
  add_parallel_flag(plan, flags);
  add_vae_flags(plan, flags);
  add(plan, "--memory-gib", "G", flags.memory_gib, "Plan for this much memory")->check(between(0, 1e6));
  plan.add_flag("--json", options.json, "Print JSON");

  CLI::App& chat = *app.add_subcommand("chat", "Talk to a model in the terminal");
  add_model_flags(chat, flags);
  add_reply_flags(chat, flags, options.defaults);
  add_vision_flags(chat, flags);
  add(chat, "--system", "TEXT", options.system, "The system prompt");
  add(chat, "--image", "FILE", options.images, "A picture to show with the first question; repeatable");
  add(chat, "--video", "FILE", options.videos, "A clip, likewise");
  chat.add_option("PROMPT", options.prompt, "Answer this and exit; without it, each line of input is a turn");

  CLI::App& verify =
      *app.add_subcommand("verify", "Check a model on this machine, and print a report to paste into a bug");
  add_model_flags(verify, flags);
  add_parallel_flag(verify, flags);
  add(verify, "--picture", "FILE", options.latent.input, "Check a VAE on this, not on a small picture of its own")
      ->check(not_empty());
  add_max_pixels_flag(verify, flags);
  add_recipe_flags(verify, options.latent);
  for (const char* flag : {"--recipe", "--idol", "--max-pixels"}) verify.get_option(flag)->needs("--picture");

  add_latent_commands(app, flags, options);

  CLI::App& create = *app.add_subcommand("new", "Write the project of a new plugin");
  create.add_option("NAME", options.new_folder, "The folder to make, which names the plugin")
      ->required()
      ->check(not_empty());
  add(create, "--from", "PLUGIN", options.new_from, "Start from a copy of this shipped plugin: llama")
      ->check(not_empty());

  try {
    std::vector<std::string> words = without_command_aliases({argv + 1, argv + argc});
    if (const std::string advice = advise_on_foreign_words(words); !advice.empty()) throw CLI::ValidationError(advice);
    std::ranges::reverse(words);  // as CLI11 takes them
    app.parse(words);
    if (plugins.parsed()) options.command = Command::kPlugins;
    if (pull.parsed()) options.command = Command::kPull;
    if (plan.parsed()) options.command = Command::kPlan;
    if (chat.parsed()) options.command = Command::kChat;
    if (create.parsed()) options.command = Command::kNew;
    if (verify.parsed()) options.command = Command::kVerify;
    options.tcp = options.socket.empty() || app.count("--host") + app.count("--port") > 0;
    resolve(std::move(flags), options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return options;
}

}  // namespace tf::host
