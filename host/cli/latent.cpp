#include <algorithm>
#include <array>
#include <filesystem>

#include "core/checkpoint/location.h"
#include "core/models/latent/rows_file.h"
#include "core/util/ascii.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "core/util/pending_file.h"
#include "core/worker/remote_jobs.h"
#include "core/worker/supervisor.h"
#include "host/cli/commands.h"
#include "host/verify/latent_gate.h"

namespace tf::host {
namespace {

namespace fs = std::filesystem;

uint64_t pixels_of(core::PictureSize size) { return uint64_t{size.width} * size.height; }

std::vector<fs::path> input_files(const Options& options) {
  const core::CheckpointLocation model = core::locate_checkpoint(options.models.front().path);
  std::vector<fs::path> files = model.index.empty() ? model.files : core::list_folder(model.folder);
  files.insert(files.end(), {model.folder / "config.json", options.latent.input, options.latent.noise});
  return files;
}

// A slip of the hand must not cost the picture, or the weights.
core::PendingFile output_file(const std::string& path, const Options& options) {
  for (const fs::path& input : input_files(options)) {
    std::error_code absent;
    if (fs::is_regular_file(path, absent) && fs::equivalent(path, input, absent)) {
      throw core::InputError(fmt::format("cannot write {}: it is also an input", path));
    }
  }
  return core::PendingFile(path);
}

core::PendingFile output_png(const std::string& path, const Options& options) {
  constexpr std::array<std::string_view, 7> kOthers = {".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff"};
  if (std::ranges::count(kOthers, core::lower_ascii(fs::path(path).extension().native())) > 0) {
    throw core::InputError(fmt::format("cannot write {}: pictures are written as PNG, so name it .png", path));
  }
  return output_file(path, options);
}

bool is_one_file(const fs::path& first, const fs::path& second) {
  std::error_code unreadable;
  const fs::path whole = fs::weakly_canonical(fs::absolute(first), unreadable);
  return !unreadable && whole == fs::weakly_canonical(fs::absolute(second), unreadable);
}

core::EncodeJob read_job(const LatentFlags& flags) {
  core::EncodeJob job{{}, flags.recipe, {}, flags.seed, flags.stages};
  const std::string file = core::read_file(flags.input);
  try {
    job.picture = core::decode_picture(file, core::picture_options_for(flags.recipe));
  } catch (const core::InputError& error) {
    throw core::InputError(fmt::format("{}: {}", flags.input, error.what()));
  }
  if (!flags.noise.empty()) job.noise = core::read_noise_file(flags.noise);
  return job;
}

// Returns the last result.
template <typename Job>
auto repeated(const core::LatentModel& model, uint32_t times, const Job& job) {
  for (uint32_t run = 1;; ++run) {
    const core::CallTotals before = model.steps();
    auto result = job();
    const core::CallTotals after = model.steps();
    core::log_info("run {}: {:.2f} ms in {} steps", run, 1e3 * (after.seconds - before.seconds),
                   after.calls - before.calls);
    if (run >= times) return result;
  }
}

}  // namespace

void encode(const Options& options) {
  const LatentFlags& flags = options.latent;
  const core::PendingFile output = output_file(flags.output, options);
  std::optional<core::PendingFile> prepared;
  if (!flags.prepared.empty()) {
    if (is_one_file(flags.prepared, flags.output)) throw core::InputError("-o and --save-prepared name the same file");
    prepared = output_png(flags.prepared, options);
  }
  const core::EncodeJob job = read_job(flags);

  core::ModelOptions wish = options.models.front();
  wish.capability = TF_LATENT;
  wish.latent.decodes = false;
  if (job.recipe.empty()) {  // which never enlarges a picture
    wish.latent.max_pixels = std::min(wish.latent.max_pixels.value_or(core::kUsualLatentPixels),
                                      std::max(pixels_of(job.picture.size), core::kLeastLatentPixels));
  }
  core::Supervisor supervisor(options.plugin_folders, {wish}, options.reload);
  core::LatentModel model(supervisor, 0);
  const core::Encoded encoded = repeated(model, flags.repeat, [&] { return model.encode(job); });
  if (prepared) prepared->write(core::encode_png(encoded.prepared));
  output.write(core::rows_file(encoded, model.plan()));
  const auto& [size, recipe, rows] = encoded.latent;
  core::log_info("wrote {}: rows [{}, {}] of a {}x{} picture", flags.output, rows.shape[0], rows.shape[1], size.width,
                 size.height);
}

void decode(const Options& options) {
  const LatentFlags& flags = options.latent;
  const core::PendingFile output = output_png(flags.output, options);
  core::Latent latent = core::read_rows_file(flags.input);
  if (flags.width != 0) latent.size = {flags.width, flags.height};
  if (!flags.recipe.empty()) latent.recipe = flags.recipe;
  if (latent.size.width == 0) {
    throw core::InputError(flags.input + " does not say what size its picture has; give --width and --height");
  }

  core::ModelOptions wish = options.models.front();
  wish.capability = TF_LATENT;
  wish.latent.encodes = false;
  if (!wish.latent.max_pixels) wish.latent.max_pixels = std::max(pixels_of(latent.size), core::kLeastLatentPixels);
  core::Supervisor supervisor(options.plugin_folders, {wish}, options.reload);
  core::LatentModel model(supervisor, 0);
  output.write(core::encode_png(repeated(model, flags.repeat, [&] { return model.decode(latent); })));
  core::log_info("wrote {}: a PNG of {}x{}", flags.output, latent.size.width, latent.size.height);
}

bool verify_latent(const core::PluginRegistry& registry, const Options& options) {
  std::optional<core::EncodeJob> job;
  if (!options.latent.input.empty()) job = read_job(options.latent);
  return run_latent_gate(registry, options.models.front(), std::move(job), stdout);
}

}  // namespace tf::host
