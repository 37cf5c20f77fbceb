#include <set>
#include <string_view>

#include "core/text/jinja/error.h"
#include "core/text/jinja/filters.h"
#include "core/text/jinja/passes.h"
#include "core/text/jinja/tests.h"

namespace tf::jinja {
namespace {

// Where a node stands.
struct Place {
  bool top_level = true;
  bool conditional = false;  // under an `if` within its own scope
  bool in_loop = false;
  Statement* macro = nullptr;

  Place inner_scope() const { return {false, false, in_loop, macro}; }
};

class Resolver {
 public:
  explicit Resolver(std::vector<Text>& own_names) : own_names_(own_names) {}

  void visit(Block& block, const Place& place) {
    for (Statement& statement : block) visit(statement, place);
  }

 private:
  void visit(Statement& statement, Place place) {
    using enum Statement::Kind;
    Place inner = place.inner_scope();
    switch (statement.kind) {
      case kIf:
        place.conditional = true;
        [[fallthrough]];
      case kOutput:
      case kSet:
      case kCapture:
        for (Expression& value : statement.values) visit(value, place);
        for (Expression& target : statement.targets) assign(target, place);
        for (Block& block : statement.blocks) visit(block, statement.kind == kIf ? place : inner);
        break;
      case kFor:
        visit(statement.values[0], place);
        if (statement.values.size() > 1) visit(statement.values[1], inner);
        if (statement.blocks.size() > 1) visit(statement.blocks[1], inner);
        inner.in_loop = true;
        visit(statement.blocks[0], inner);
        break;
      case kWith:
        for (Expression& value : statement.values) visit(value, place);
        visit(statement.blocks[0], inner);
        break;
      case kMacro:
      case kCall:
        visit_macro(statement, place);
        break;
      case kBreak:
      case kContinue:
        if (!place.in_loop) throw Error(statement.line, "'break' or 'continue' is outside a loop");
    }
  }

  void visit_macro(Statement& macro, const Place& place) {
    if (macro.call) {
      visit(*macro.call, place);
    } else {
      mention(macro.name, true, place);
    }
    const Place inner{false, false, false, &macro};
    for (Expression& fallback : macro.values) visit(fallback, inner);
    visit(macro.blocks[0], inner);
    if (place.macro == nullptr) return;
    place.macro->reads_varargs |= macro.reads_varargs;
    place.macro->reads_kwargs |= macro.reads_kwargs;
    place.macro->reads_caller |= macro.reads_caller;
  }

  void visit(Expression& expression, Place place) {
    using enum Expression::Kind;
    if (expression.kind == kName) read(expression.value.text(), place);
    if (expression.kind == kFilter || expression.kind == kTest) bind_builtin(expression, place);
    if (expression.kind == kConditional) place.conditional = true;
    for (Expression& operand : expression.operands) visit(operand, place);
  }

  // Under an `if`, a missing filter or test is an error only when it is reached.
  static void bind_builtin(Expression& expression, const Place& place) {
    const std::string_view name = expression.value.text().view();
    try {
      expression.builtin = expression.kind == Expression::Kind::kFilter ? require_filter(name) : require_test(name);
    } catch (const Error& error) {
      if (!place.conditional) throw Error(expression.line, error.what());
    }
  }

  void assign(Expression& target, const Place& place) {
    if (target.kind == Expression::Kind::kName) {
      mention(target.value.text(), true, place);
    } else if (target.kind == Expression::Kind::kAttribute) {
      visit(target, place);
    } else {
      for (Expression& part : target.operands) assign(part, place);
    }
  }

  void read(const Text& name, const Place& place) {
    mention(name, false, place);
    if (place.macro == nullptr) return;
    place.macro->reads_varargs |= name.view() == "varargs";
    place.macro->reads_kwargs |= name.view() == "kwargs";
    place.macro->reads_caller |= name.view() == "caller";
  }

  void mention(const Text& name, bool assigned, const Place& place) {
    const bool is_first = place.top_level && mentioned_.insert(name.view()).second;
    if (is_first && assigned && !place.conditional) own_names_.push_back(name);
  }

  std::vector<Text>& own_names_;
  std::set<std::string_view> mentioned_;  // at the top level
};

}  // namespace

Program resolve(Block body) {
  Program program{std::move(body), {}};
  Resolver(program.own_names).visit(program.body, Place());
  return program;
}

}  // namespace tf::jinja
