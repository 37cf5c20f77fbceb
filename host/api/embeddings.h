#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/media/cancel.h"
#include "core/models/vision/media.h"
#include "host/api/fields.h"

namespace tf::core {
class ImageEmbedder;
}

namespace tf::host {

struct EmbeddingsCall {
  std::vector<core::Media> inputs;
  bool base64 = false;
  bool with_features = false;
  std::optional<int64_t> dimensions;
};

// Both throw InputError.
EmbeddingsCall read_embeddings(const Field& body);
// The reply's body. It blocks until the tower is through.
std::string answer_embeddings(const core::ImageEmbedder& model, const EmbeddingsCall& call,
                              const core::IsCancelled& is_cancelled);

}  // namespace tf::host
