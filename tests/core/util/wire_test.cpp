#include "core/util/wire.h"

#include <gtest/gtest.h>

#include <set>

namespace tf::core::wire {
namespace {

struct Flat {
  int32_t number = 0;
  double share = 0;

  bool operator==(const Flat&) const = default;
};

struct Whole {
  std::string text;
  std::filesystem::path path;
  std::vector<Flat> flats;
  std::optional<std::vector<std::string>> words;
  std::map<std::string, std::set<int>> sets;
  std::variant<Flat, std::string> either;

  bool operator==(const Whole&) const = default;
};

Whole sample() {
  return {std::string("a\0b", 3), "/x/y", {{1, 0.1}, {-2, 1e300}}, {{"", "w"}}, {{"k", {3, 4}}}, "other"};
}

TEST(Wire, PlainDataComesBackAsItWent) {
  EXPECT_EQ(decode<Whole>(encode(sample())), sample());
  EXPECT_EQ(decode<Whole>(encode(Whole())), Whole());
}

TEST(Wire, WhatIsSharedGoesOnceAndIsSharedAgain) {
  using Texts = std::vector<std::shared_ptr<const std::string>>;
  const auto text = std::make_shared<const std::string>(1000, 'x');
  const Packet packet = encode(Texts{text, nullptr, text});
  EXPECT_LT(packet.bytes.size(), 2 * text->size());
  const auto texts = decode<Texts>(packet);
  EXPECT_EQ(*texts.at(0), *text);
  EXPECT_EQ(texts, (Texts{texts[0], nullptr, texts[0]}));
}

TEST(Wire, AMessageThatIsCutShortIsRefused) {
  const std::string bytes = encode(sample()).bytes;
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(decode<Whole>({bytes.substr(0, size)}), std::runtime_error) << size;
  }
}

}  // namespace
}  // namespace tf::core::wire
