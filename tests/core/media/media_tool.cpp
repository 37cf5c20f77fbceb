// core/media for the Python tests: tf-media COMMAND [OPTION=VALUE...] < INPUT. A refusal goes to stderr, with status 2.
#include <fmt/core.h>

#include <cstdio>
#include <map>
#include <string>

#include "core/media/data_url.h"
#include "core/media/source.h"

namespace tf::core {
namespace {

using Clock = std::chrono::steady_clock;
using Options = std::map<std::string, std::string>;

std::string read_input() {
  std::string input;
  char buffer[65536];
  while (const size_t count = std::fread(buffer, 1, sizeof buffer, stdin)) input.append(buffer, count);
  return input;
}

template <typename Bytes>
void write_output(const Bytes& bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

template <typename Value>
void take_option(const Options& options, const std::string& name, Value& value) {
  if (options.contains(name)) value = Value(std::stod(options.at(name)));
}

void take_option(const Options& options, const std::string& name, std::chrono::milliseconds& value) {
  if (options.contains(name)) value = std::chrono::milliseconds(std::stol(options.at(name)));
}

PictureOptions picture_options(const Options& options) {
  PictureOptions picture;
  if (options.contains("keep_alpha")) picture.alpha = Alpha::kKeep;
  take_option(options, "apply_orientation", picture.apply_orientation);
  take_option(options, "max_pixels", picture.max_pixels);
  return picture;
}

ClipOptions clip_options(const Options& options) {
  ClipOptions clip;
  take_option(options, "fps", clip.frames_per_second);
  take_option(options, "max_frames", clip.max_frames);
  take_option(options, "max_bytes", clip.max_bytes);
  take_option(options, "max_pixels", clip.max_pixels);
  take_option(options, "max_decoder_bytes", clip.max_decoder_bytes);
  take_option(options, "timeout_ms", clip.timeout);
  return clip;
}

std::optional<FetchOptions> fetch_options(const Options& options) {
  if (!options.contains("fetch")) return std::nullopt;
  FetchOptions fetch;
  if (options.contains("allow")) fetch.allowed.push_back(parse_address_range(options.at("allow")));
  take_option(options, "max_bytes", fetch.max_bytes);
  take_option(options, "timeout_ms", fetch.timeout);
  return fetch;
}

IsCancelled cancellation(const Options& options) {
  std::chrono::milliseconds wait = std::chrono::hours(1);
  take_option(options, "cancel_ms", wait);
  return [end = Clock::now() + wait] { return Clock::now() >= end; };
}

void print_indices(const std::vector<uint32_t>& indices) {
  for (const uint32_t index : indices) fmt::print(" {}", index);
  fmt::print("\n");
}

// One a line, in and out. Nothing is connected to.
void judge_addresses(const std::string& input, const FetchOptions& fetch) {
  for (size_t at = 0; at < input.size(); at = input.find('\n', at) + 1) {
    const Address address = parse_address(input.substr(at, input.find('\n', at) - at)).value();
    fmt::print("{}\n", may_connect(address, fetch.allowed));
  }
}

void run(const std::string& command, const Options& options, const std::string& input) {
  if (command == "picture") {
    const Picture picture = decode_picture(input, picture_options(options));
    fmt::print("{} {} {}\n", picture.size.height, picture.size.width, picture.channels);
    write_output(picture.pixels);
  } else if (command == "size") {
    const PictureSize size = read_picture_size(input, picture_options(options));
    fmt::print("{} {}\n", size.height, size.width);
  } else if (command == "png") {
    write_output(encode_png(decode_picture(input, picture_options(options))));
  } else if (command == "base64") {
    write_output(encode_base64(input));
  } else if (command == "url") {
    write_output(read_picture_file(input, fetch_options(options), cancellation(options)));
  } else if (command == "addresses") {
    judge_addresses(input, fetch_options(options).value());
  } else if (command == "choose") {
    print_indices(choose_frames(std::stoul(options.at("count")), std::stod(options.at("rate"))));
  } else if (command == "clip") {
    const Clip clip =
        decode_clip_files(read_clip_files(input, std::nullopt), clip_options(options), cancellation(options));
    fmt::print("{} {} {}", clip.size.height, clip.size.width, clip.frame_rate);
    print_indices(clip.frame_indices);
    for (const std::vector<uint8_t>& frame : clip.frames) write_output(frame);
  } else {
    throw std::invalid_argument("there is no command " + command);
  }
}

}  // namespace
}  // namespace tf::core

int main(int argc, char** argv) {
  tf::core::Options options;
  for (int i = 2; i < argc; ++i) {
    const std::string word = argv[i];
    options[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  try {
    tf::core::run(argc > 1 ? argv[1] : "", options, tf::core::read_input());
  } catch (const tf::core::InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
