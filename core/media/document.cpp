#include "core/media/document.h"

#include <fmt/core.h>

#include <utility>

#include "core/media/child.h"
#include "core/media/format.h"
#include "core/util/ascii.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

constexpr std::chrono::seconds kPdfTimeout(60);
constexpr uint64_t kPdfMemoryBytes = kGiB;

void check_size(size_t bytes, size_t most_bytes) {
  if (bytes <= most_bytes) return;
  throw InputError(
      fmt::format("the file holds more than the {} of text that the request has room for", format_bytes(most_bytes)),
      "context_length_exceeded");
}

std::string read_pdf(std::string_view file, size_t most_bytes, const IsCancelled& is_cancelled) {
  const std::optional<std::string> program = find_program("pdftotext");
  if (!program) {
    throw InputError("the server cannot read a PDF, as pdftotext is not on its PATH (apt-get install poppler-utils)");
  }
  std::string text;
  const auto take = [&](std::string_view bytes) {
    check_size(text.size() + bytes.size(), most_bytes);
    for (const char byte : bytes) text += byte == '\f' ? '\n' : byte;  // which ends a page
  };
  const ChildLimits limits{std::chrono::steady_clock::now() + kPdfTimeout, kPdfMemoryBytes};
  const ChildEnd end =
      run_child({*program, "-enc", "UTF-8", "/proc/self/fd/0", "-"}, sealed_file(file), limits, take, is_cancelled);
  if (end.kind == ChildEnd::Kind::kTimedOut) {
    throw InputError(fmt::format("the PDF takes longer than {} s to read", kPdfTimeout.count()));
  }
  if (end.errors.find("Incorrect password") != std::string::npos) throw InputError("the PDF needs a password");
  if (end.kind != ChildEnd::Kind::kSucceeded) throw InputError("the PDF is damaged or cut off");
  if (trim_ascii(text).empty()) throw InputError("the PDF holds no text: send its pages as images");
  return std::string(trim_ascii(text));
}

}  // namespace

std::string read_document_text(std::string file, size_t most_bytes, const IsCancelled& is_cancelled) {
  const FileFormat format = recognise_format(file);
  if (format.kind == FileKind::kPdf) return read_pdf(file, most_bytes, is_cancelled);
  if (file.find('\0') != std::string::npos) {
    throw InputError(fmt::format("a file must be a PDF or UTF-8 text, and this one is {}", format.name));
  }
  check_size(file.size(), most_bytes);
  if (file.starts_with("\xEF\xBB\xBF")) file.erase(0, 3);
  return file;
}

}  // namespace tf::core
