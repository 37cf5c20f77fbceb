#include "host/api/embeddings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>

#include "core/media/data_url.h"
#include "core/media/source.h"
#include "core/models/vision/image_embedder.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

// Bounds a reply's size.
constexpr uint64_t kMostFeatureValues = uint64_t{1} << 25;

// As text, since a JSON value for each number would take several times the memory.
std::string write_floats(std::span<const float> values, bool base64) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw std::runtime_error("the tower gave a value that is not finite");
  }
  if (!base64) return fmt::format("[{}]", fmt::join(values, ","));
  static_assert(std::endian::native == std::endian::little);
  return '"' + core::encode_base64({reinterpret_cast<const char*>(values.data()), values.size_bytes()}) + '"';
}

std::string write_entry(size_t index, const core::Embedding& embedding, const EmbeddingsCall& call) {
  std::string features;
  if (call.with_features) {
    const core::Measure& measure = embedding.measure;
    features = fmt::format(R"(,"features":{{"shape":[{},{},{}],"data":{}}})", measure.grid_height, measure.grid_width,
                           embedding.features.size() / measure.rows, write_floats(embedding.features, call.base64));
  }
  return fmt::format(R"({{"object":"embedding","index":{},"embedding":{}{}}})", index,
                     write_floats(embedding.summary, call.base64), features);
}

void check_call(const core::ImageEmbedder& model, const EmbeddingsCall& call, const tf_vision_plan& needs) {
  if (call.inputs.size() > model.options().max_images) {
    throw core::InputError(fmt::format("'input' has {} images, and --vision-max-images allows {}", call.inputs.size(),
                                       model.options().max_images));
  }
  if (call.dimensions && *call.dimensions != needs.summary_width) {
    throw core::InputError(fmt::format("'dimensions' is not supported, except as {}", needs.summary_width),
                           "unsupported_parameter");
  }
}

}  // namespace

EmbeddingsCall read_embeddings(const Field& body) {
  EmbeddingsCall call;
  const Field input = body["input"];
  if (!input.is_string() && !input.is_array()) input.refuse("must be an image's data URL, or an array of them");
  for (const Field& entry : input.is_string() ? std::vector{input} : input.elements()) {
    const std::string& url =
        call.inputs.emplace_back(core::Media{core::MediaKind::kImage, entry.string(), entry.name()}).url;
    if (!core::is_data_url(url) && url.find("://") == std::string::npos) {
      entry.refuse(R"(must be an image's URL ("data:image/png;base64,..."): text cannot be embedded)");
    }
  }
  if (call.inputs.empty()) input.refuse("must not be empty");
  if (const Field format = body["encoding_format"]) {
    call.base64 = format.string() == "base64";
    if (!call.base64 && format.string() != "float") format.refuse(R"(must be "float" or "base64")");
  }
  call.with_features = body["return_features"].boolean().value_or(false);
  call.dimensions = body["dimensions"].integer(1, std::numeric_limits<int32_t>::max());
  return call;
}

std::string answer_embeddings(const core::ImageEmbedder& model, const EmbeddingsCall& call,
                              const core::IsCancelled& is_cancelled) {
  const tf_vision_plan needs = model.tower().plan().needs;
  check_call(model, call, needs);
  std::vector<std::string> files;
  uint64_t rows = 0;
  for (const core::Media& input : call.inputs) {
    core::naming(input.name, [&] {
      files.push_back(core::read_picture_file(input.url, model.options().fetching, is_cancelled));
      rows += model.measure(files.back()).rows;
    });
  }
  if (call.with_features && rows * needs.row_width > kMostFeatureValues) {
    throw core::InputError(
        fmt::format("the features would be {} values, and a reply holds at most {}; send fewer images",
                    rows * needs.row_width, kMostFeatureValues));
  }
  std::string entries;
  for (size_t i = 0; i < files.size(); ++i) {
    const core::Embedding embedding =
        core::naming(call.inputs[i].name, [&] { return model.embed(files[i], call.with_features, is_cancelled); });
    entries += (i == 0 ? "" : ",") + write_entry(i, embedding, call);
  }
  return fmt::format(
      R"({{"object":"list","model":{0},"data":[{1}],"usage":{{"prompt_tokens":{2},"total_tokens":{2}}}}})",
      to_json_text(boost::json::string(model.name())), entries, rows);
}

}  // namespace tf::host
