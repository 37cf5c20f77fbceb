#include "sdk/records/writer/names.h"

#include <cxxabi.h>

#include <cctype>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace tf::sdk::records {
namespace {

std::string_view without_parameters(std::string_view signature) {
  int depth = 0;
  for (size_t i = signature.size(); i-- > 0;) {
    if (signature[i] == ')') ++depth;
    if (signature[i] == '(' && --depth == 0) return signature.substr(0, i);
  }
  return signature;
}

std::string without_namespaces(std::string_view text) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  const auto in_word = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  std::string kept;
  while (!text.empty()) {
    if (text.starts_with(kAnonymous)) {
      text.remove_prefix(kAnonymous.size());
    } else if (text.starts_with("::") && !kept.empty() && in_word(kept.back())) {
      while (!kept.empty() && in_word(kept.back())) kept.pop_back();
      text.remove_prefix(2);
    } else {
      kept += text.front();
      text.remove_prefix(1);
    }
  }
  return kept;
}

}  // namespace

std::string plain_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                         std::free);
  if (demangled == nullptr) return symbol;
  constexpr std::string_view kReturnType = "void ";
  std::string_view name = without_parameters(demangled.get());
  if (name.starts_with(kReturnType)) name.remove_prefix(kReturnType.size());
  return without_namespaces(name);
}

}  // namespace tf::sdk::records
