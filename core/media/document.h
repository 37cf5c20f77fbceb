#pragma once

#include <cstddef>
#include <string>

#include "core/media/cancel.h"

namespace tf::core {

// The text of a PDF, by pdftotext in a confined child process, or of a file of UTF-8 text. It blocks, and throws
// InputError naming the cause: with the code "context_length_exceeded" if the text has more than `most_bytes`.
std::string read_document_text(std::string file, size_t most_bytes, const IsCancelled& is_cancelled = {});

}  // namespace tf::core
