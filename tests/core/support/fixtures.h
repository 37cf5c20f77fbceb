#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tf::testing {

// A fresh folder, removed with the object. Methods take paths inside it, make their parents, and return the full path.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const;

  std::filesystem::path write(const std::string& name, std::string_view bytes);
  // Each tensor is U8 and holds its own name.
  std::filesystem::path write_tensors(const std::string& name, const std::vector<std::string>& tensors);
  // A copy of one of the builds of fake_plugin.cpp.
  std::filesystem::path copy_plugin(const std::string& name, const std::string& variant);

 private:
  std::filesystem::path path_;
};

// Takes the log's lines while it lives.
class CapturedLog {
 public:
  CapturedLog();
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog();

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// The message of the InputError that `action` throws, or "no error".
std::string input_error(const std::function<void()>& action);

}  // namespace tf::testing
