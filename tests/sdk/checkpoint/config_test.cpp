#include "sdk/checkpoint/config.h"

#include <cmath>

#include "tests/sdk/support/errors.h"

namespace tf::sdk::test {
namespace {

Config parse(const std::string& text) { return Config::parse(text, "config.json"); }

TEST(Config, AbsentAndNullKeysTakeTheirDefaults) {
  const Config config = parse(R"({"a": 3, "b": null, "c": 4.0, "on": true, "name": "x"})");
  EXPECT_EQ(config.size("a", 9), 3U);
  EXPECT_EQ(config.size("b", 9), 9U);
  EXPECT_EQ(config.size("c"), 4U);
  EXPECT_EQ(config.positive("d", 0.5), 0.5);
  EXPECT_TRUE(config.flag("on", false));
  EXPECT_EQ(config.text("name", "y"), "x");
  EXPECT_TRUE(refuses([&] { config.size("b"); }, TF_BAD_CHECKPOINT, {"config.json: b is missing"}));
}

TEST(Config, AValueOutlivesItsDocumentsHandleAndKnowsItsPath) {
  const Config item = parse(R"({"outer": {"list": [{}, {"n": "two"}]}})").at("outer").at("list").items()[1];
  EXPECT_TRUE(refuses([&] { item.size("n"); }, TF_BAD_CHECKPOINT, {R"(config.json: outer.list[1].n is "two")"}));
}

TEST(Config, ReadsInfinityAsTransformersWritesIt) {
  EXPECT_EQ(parse(R"({"limit": {"__float__": "Infinity"}})").at("limit").as_number(), INFINITY);
}

TEST(Config, RefusesAbsurdValues) {
  for (const std::string value : {"0", "-1", "1.5", "16777217", "18446744073709551615", "1e300",
                                  R"({"__float__": "Infinity"})", "true", "[1]", "\"8\""}) {
    EXPECT_TRUE(
        refuses([&] { parse("{\"n\": " + value + "}").size("n"); }, TF_BAD_CHECKPOINT, {"n is", "whole number"}))
        << value;
  }
  for (const std::string value : {"0", "-1", "1e-60", "1e60", R"({"__float__": "NaN"})", "{}"}) {
    EXPECT_TRUE(refuses([&] { parse("{\"x\": " + value + "}").positive("x"); }, TF_BAD_CHECKPOINT, {"x is"})) << value;
  }
}

TEST(Config, RefusesMalformedDocuments) {
  for (const std::string& text : {std::string(), std::string("{\"a\": "), std::string("{\"a\\"), std::string("[]"),
                                  std::string("Infinity]"), std::string(9999, '[')}) {
    EXPECT_TRUE(refuses([&] { parse(text); }, TF_BAD_CHECKPOINT, {"config.json", "JSON"}));
  }
}

}  // namespace
}  // namespace tf::sdk::test
