#include "host/api/latents.h"

#include <fmt/core.h>

#include <ctime>
#include <limits>
#include <memory>
#include <semaphore>

#include "core/media/data_url.h"
#include "core/media/source.h"
#include "core/models/vision/media.h"
#include "core/worker/remote_jobs.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// A small file can hold a huge picture, so only the running request's and the next one's are decoded.
auto wait_for_room() {
  using Semaphore = std::counting_semaphore<2>;
  static Semaphore places(2);
  places.acquire();
  return std::unique_ptr<Semaphore, void (*)(Semaphore*)>(&places, [](Semaphore* held) { held->release(); });
}

uint32_t read_extent(const Field& field) {
  const std::optional<int64_t> extent = field.integer(1, std::numeric_limits<int32_t>::max());
  if (!extent) field.refuse("is required");
  return *extent;
}

core::FloatTensor read_tensor(const Field& field) {
  const Field data = field["data"];
  const std::string text = data.string();
  const std::string bytes = core::naming(data.name(), [&] {
    return core::is_data_url(text) ? core::decode_data_url(text).at(0) : core::decode_base64(text);
  });
  core::FloatTensor tensor{{}, core::floats_of(bytes)};
  double wanted = sizeof(float);
  for (const Field& extent : field["shape"].elements()) wanted *= tensor.shape.emplace_back(read_extent(extent));
  if (tensor.shape.empty()) field["shape"].refuse("is required");
  if (wanted != static_cast<double>(bytes.size())) {
    data.refuse(fmt::format("has {} bytes, but float32 values of that shape take {}", bytes.size(), wanted));
  }
  return tensor;
}

std::string read_recipe(const Field& body) {
  const Field recipe = body["recipe"];
  if (!body["idol"].boolean().value_or(false)) return recipe ? recipe.string() : "";
  if (recipe) recipe.refuse("cannot go with 'idol'");
  return "idol";
}

}  // namespace

json::object answer_encode(core::LatentModel& model, const Field& body, const core::IsCancelled& is_cancelled) {
  core::EncodeJob job{{}, read_recipe(body), {}, body["seed"].integer(0, std::numeric_limits<int64_t>::max())};
  if (body["noise"]) job.noise = read_tensor(body["noise"]);
  const Field image = body["image"];
  const std::string url = image.string();
  const std::string file =
      core::naming(image.name(), [&] { return core::read_picture_file(url, model.fetching(), is_cancelled); });

  const auto room = wait_for_room();
  core::throw_if_cancelled(is_cancelled);
  job.picture =
      core::naming(image.name(), [&] { return core::decode_picture(file, core::picture_options_for(job.recipe)); });
  const core::Encoded encoded = model.encode(job, is_cancelled);
  const auto& [size, recipe, rows] = encoded.latent;
  return {{"object", "latent"},
          {"model", model.name()},
          {"width", size.width},
          {"height", size.height},
          {"recipe", recipe.empty() ? json::value() : json::value(recipe)},
          {"precision", model.plan().precision},
          {"leading_rows", encoded.leading_rows},
          {"rows", json::object{{"shape", json::array(rows.shape.begin(), rows.shape.end())},
                                {"data", core::encode_base64(core::bytes_of(rows.values))}}}};
}

json::object answer_decode(core::LatentModel& model, const Field& body, const core::IsCancelled& is_cancelled) {
  const core::PictureSize size{read_extent(body["width"]), read_extent(body["height"])};
  const std::string png =
      core::encode_png(model.decode({size, read_recipe(body), read_tensor(body["rows"])}, is_cancelled));
  json::object picture;
  picture["b64_json"] = core::encode_base64(png);
  return {{"created", std::time(nullptr)},
          {"model", model.name()},
          {"output_format", "png"},
          {"data", json::array(1, std::move(picture))}};
}

}  // namespace tf::host
