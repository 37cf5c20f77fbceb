#include "host/api/response_store.h"

#include <gtest/gtest.h>

namespace tf::host {
namespace {

// The store has room for three of these, and not for four.
constexpr size_t kRoom = 35'000;
std::string items(char letter) { return std::string(10'000, letter); }

std::string found(ResponseStore& store, const std::string& client, const std::string& id) {
  std::string letters;
  for (const ResponseStore::Items& text : store.find(client, id)) letters += text->front();
  return letters;
}

TEST(ResponseStore, KeepsTheStartOfAConversationThatGoesOn) {
  ResponseStore store(kRoom);
  store.keep("", "a", "", items('a'));
  store.keep("", "x", "", items('x'));
  store.keep("", "b", "a", items('b'));
  store.keep("", "c", "b", items('c'));
  EXPECT_EQ(found(store, "", "c"), "abc");
  EXPECT_EQ(found(store, "", "x"), "");
}

TEST(ResponseStore, NeverGivesPartOfAConversation) {
  ResponseStore store(kRoom);
  store.keep("", "b", "gone", items('b'));
  store.keep("", "huge", "", std::string(kRoom + 1, 'h'));
  EXPECT_EQ(found(store, "", "b") + found(store, "", "huge"), "");
}

TEST(ResponseStore, AGreedyClientLosesItsOwn) {
  ResponseStore store(kRoom);
  store.keep("modest", "m", "", items('m'));
  for (const char letter : {'a', 'b', 'c', 'd'}) store.keep("greedy", {letter}, "", items(letter));
  EXPECT_EQ(found(store, "modest", "m"), "m");
  std::string kept;
  for (const char* id : {"a", "b", "c", "d", "m"}) kept += found(store, "greedy", id);
  EXPECT_EQ(kept, "cd");
}

}  // namespace
}  // namespace tf::host
