#include "core/text/grammar/open_unions.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace tf::core::grammar {
namespace {

constexpr uint64_t kMaxOpenWidth = uint64_t{8} * kMaxWidth;

using Ids = std::vector<uint32_t>;  // of shapes or of choices

Ids distinct(Ids ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

// Follows each group of arrays, or of objects, that can be open at once. It takes all of a group to stay open to their
// end, unless a first property tells them apart.
class UnionCheck {
 public:
  UnionCheck(const Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {}

  void run() {
    for (const Choice& choice : grammar_.choices) visit(choice.shapes);
    for (ShapeId id = 0; id < grammar_.shapes.size(); ++id) {
      if (std::holds_alternative<Object>(grammar_.shapes[id])) visit_keys({id}, false);
    }
    while (!pending_.empty()) {
      const Ids& group = *pending_.back();
      pending_.pop_back();
      std::holds_alternative<Array>(grammar_.shapes[group[0]]) ? follow_arrays(group) : follow_objects(group);
    }
  }

 private:
  const Object& object(ShapeId id) const { return std::get<Object>(grammar_.shapes[id]); }
  bool is_literal(ShapeId id) const { return std::holds_alternative<Literal>(grammar_.shapes[id]); }

  // The shapes of one place.
  void visit(const Ids& shapes) {
    uint64_t width = 0;
    Ids arrays;
    Ids objects;
    for (const ShapeId id : shapes) {
      const Shape& shape = grammar_.shapes[id];
      width += width_of(shape);
      if (std::holds_alternative<Array>(shape)) arrays.push_back(id);
      if (std::holds_alternative<Object>(shape)) objects.push_back(id);
    }
    if (width > kMaxOpenWidth) {
      throw InputError(
          "the branches of an anyOf or oneOf offer too many alternatives at one place before they can be told apart; "
          "start each with a required property that has a const of its own");
    }
    for (Ids* group : {&arrays, &objects}) {
      if (group->size() < 2) continue;
      const auto [known, is_new] = groups_.insert(std::move(*group));
      if (is_new) pending_.push_back(&*known);
    }
  }

  // One choice alone is visited in any case.
  void visit_choices(Ids choices) {
    budget_.spend(1 + choices.size() / 16);
    choices = distinct(std::move(choices));
    if (choices.size() < 2) return;
    Ids shapes;
    for (const ChoiceId id : choices) {
      const Ids& own = grammar_.choices[id].shapes;
      budget_.spend(own.size() / 16);
      shapes.insert(shapes.end(), own.begin(), own.end());
    }
    visit(distinct(std::move(shapes)));
  }

  void follow_arrays(const Ids& arrays) {
    for (uint32_t index = 0, longest = 1; index < longest; ++index) {
      Ids choices;
      for (const ShapeId id : arrays) {
        const auto& array = std::get<Array>(grammar_.shapes[id]);
        longest = std::max(longest, static_cast<uint32_t>(array.items.size()));
        choices.push_back(array.item(index));
      }
      visit_choices(std::move(choices));
    }
  }

  // Whether its first member must come, with a listed value.
  bool is_tagged(const Object& object) const {
    return object.named > 0 && object.members[0].is_required &&
           std::ranges::all_of(grammar_.choices[object.members[0].value].shapes,
                               [&](ShapeId id) { return is_literal(id); });
  }

  void follow_objects(const Ids& objects) {
    std::map<std::pair<ShapeId, ShapeId>, Ids> by_tag;
    Ids untagged;
    for (const ShapeId id : objects) {
      if (!is_tagged(object(id))) {
        untagged.push_back(id);
        continue;
      }
      const Member& tag = object(id).members[0];
      budget_.spend(1 + grammar_.choices[tag.value].shapes.size() / 4);
      for (const ShapeId value : grammar_.choices[tag.value].shapes) by_tag[{tag.key, value}].push_back(id);
    }
    visit_members(objects, true);
    std::set<Ids> groups = {{}};
    for (auto& [tag, group] : by_tag) groups.insert(std::move(group));
    for (Ids group : groups) {
      group.insert(group.end(), untagged.begin(), untagged.end());
      if (group.size() > 1) visit_members(group, false);
    }
  }

  std::span<const Member> members_of(ShapeId id, bool tags_only) {
    const std::span members(object(id).members);
    const size_t count = tags_only && is_tagged(object(id)) ? 1 : members.size();
    budget_.spend(1 + count / 8);
    return members.first(count);
  }

  void visit_keys(const Ids& objects, bool tags_only) {
    Ids keys;
    for (const ShapeId id : objects) {
      for (const Member& member : members_of(id, tags_only)) keys.push_back(member.key);
    }
    visit(distinct(std::move(keys)));
  }

  // Their keys, and the values under each. A member with no name may come under any key.
  void visit_members(const Ids& objects, bool tags_only) {
    visit_keys(objects, tags_only);
    std::map<ShapeId, Ids> named;
    Ids unnamed;
    for (const ShapeId id : objects) {
      for (const Member& member : members_of(id, tags_only)) {
        (is_literal(member.key) ? named[member.key] : unnamed).push_back(member.value);
      }
    }
    unnamed = distinct(std::move(unnamed));
    visit_choices(unnamed);
    for (auto& [key, choices] : named) {
      choices.insert(choices.end(), unnamed.begin(), unnamed.end());
      visit_choices(std::move(choices));
    }
  }

  const Grammar& grammar_;
  Budget& budget_;
  std::set<Ids> groups_;
  std::vector<const Ids*> pending_;
};

}  // namespace

void check_open_unions(const Grammar& grammar, Budget& budget) {
  uint64_t width = 0;
  for (const Shape& shape : grammar.shapes) width += width_of(shape);
  if (width > kMaxOpenWidth) UnionCheck(grammar, budget).run();
}

}  // namespace tf::core::grammar
