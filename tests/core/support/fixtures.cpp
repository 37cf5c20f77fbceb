#include "tests/core/support/fixtures.h"

#include <cstdlib>
#include <fstream>

#include "core/util/error.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "tests/tools/tensor_writer.h"

namespace tf::testing {

namespace fs = std::filesystem;

TempFolder::TempFolder() {
  std::string name = (fs::temp_directory_path() / "tf-test-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempFolder::operator/(const std::string& name) const {
  fs::path path = path_ / name;
  fs::create_directories(path.parent_path());
  return path;
}

fs::path TempFolder::write(const std::string& name, std::string_view bytes) {
  fs::path path = *this / name;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

fs::path TempFolder::write_tensors(const std::string& name, const std::vector<std::string>& tensors) {
  TensorWriter writer;
  for (const std::string& tensor : tensors)
    writer.append(tensor, "U8", {tensor.size()}, std::as_bytes(std::span(tensor)));
  fs::path path = *this / name;
  writer.write(path);
  return path;
}

fs::path TempFolder::copy_plugin(const std::string& name, const std::string& variant) {
  return write(name, core::read_file(fmt::format("{}/fake_{}.so", TF_FAKES_DIR, variant)));
}

CapturedLog::CapturedLog() {
  core::set_log_level(core::LogLevel::kInfo);
  core::redirect_log([this](core::LogLevel, std::string_view line) { text_.append(line).append("\n"); });
}

CapturedLog::~CapturedLog() { core::redirect_log(nullptr); }

std::string input_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const core::InputError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace tf::testing
