#include "host/http/content_coding.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <memory>
#include <new>
#include <string>

#include "core/util/ascii.h"
#include "host/http/request.h"

namespace tf::http {
namespace {

constexpr size_t kPieceBytes = size_t{128} << 10;

// Each of these unpacks the start of `rest` into `piece`, and removes it. A body may hold several frames.
struct Step {
  size_t bytes;
  bool ends_frame;
};

[[noreturn]] void refuse(const std::string& cause) {
  throw StatusError(400, "the request's body cannot be unpacked as its Content-Encoding says: " + cause);
}

class Gzip {
 public:
  // zlib's own wrapping too, which HTTP calls deflate.
  Gzip() {
    if (inflateInit2(&stream_, MAX_WBITS + 32) != Z_OK) throw std::bad_alloc();
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { inflateEnd(&stream_); }

  Step step(std::string_view& rest, std::string& piece) {
    stream_.next_in = reinterpret_cast<const Bytef*>(rest.data());
    stream_.avail_in = static_cast<uInt>(rest.size());
    stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_out = static_cast<uInt>(piece.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      refuse(stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    rest.remove_prefix(rest.size() - stream_.avail_in);
    if (status == Z_STREAM_END) inflateReset(&stream_);
    return {piece.size() - stream_.avail_out, status == Z_STREAM_END};
  }

 private:
  z_stream stream_{};
};

class Zstd {
 public:
  Zstd() {
    if (!context_) throw std::bad_alloc();
  }

  Step step(std::string_view& rest, std::string& piece) {
    ZSTD_inBuffer input{rest.data(), rest.size(), 0};
    ZSTD_outBuffer output{piece.data(), piece.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &output, &input);
    if (ZSTD_isError(status) != 0) refuse(ZSTD_getErrorName(status));
    rest.remove_prefix(input.pos);
    return {output.pos, status == 0};
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

template <typename Decoder>
bool unpack_with(std::string_view rest, const std::function<bool(std::string_view)>& take) {
  Decoder decoder;
  std::string piece(kPieceBytes, '\0');
  while (true) {
    const Step step = decoder.step(rest, piece);
    if (!take({piece.data(), step.bytes})) return false;
    if (!rest.empty()) continue;
    if (step.ends_frame) return true;
    if (step.bytes < piece.size()) refuse("it is cut off");
  }
}

}  // namespace

Coding coding_named(std::string_view header) {
  Coding coding = Coding::kNone;
  while (!header.empty()) {
    const std::string word = core::lower_ascii(core::trim_ascii(core::take_until(header, ',')));
    Coding next = Coding::kNone;
    if (word == "gzip" || word == "x-gzip" || word == "deflate") next = Coding::kGzip;
    if (word == "zstd") next = Coding::kZstd;
    if (word == "br" || word == "compress") next = Coding::kUnsupported;
    if (next != Coding::kNone) coding = coding == Coding::kNone ? next : Coding::kUnsupported;
  }
  return coding;
}

bool unpack(Coding coding, std::string_view body, const std::function<bool(std::string_view)>& take) {
  return coding == Coding::kZstd ? unpack_with<Zstd>(body, take) : unpack_with<Gzip>(body, take);
}

}  // namespace tf::http
