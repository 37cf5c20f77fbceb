#include <algorithm>

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/evaluator.h"
#include "core/text/jinja/loop.h"
#include "core/text/jinja/passes.h"
#include "core/text/jinja/printing.h"

namespace tf::jinja {
namespace {

using Kind = Statement::Kind;

enum class Flow : uint8_t { kNext, kBreak, kContinue };

std::shared_ptr<Scope> scope_within(const Scope& outer) { return std::make_shared<Scope>(&outer); }

class Renderer {
 public:
  explicit Renderer(Evaluator& evaluator) : evaluator_(evaluator) {}

  Flow run(const Block& block, Scope& scope, Text& out) {
    for (const Statement& statement : block) {
      Evaluator::Visit visit(evaluator_, statement.line);
      const Flow flow = run(statement, scope, out);
      visit.leave();
      if (flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

 private:
  Flow run(const Statement& statement, Scope& scope, Text& out) {
    switch (statement.kind) {
      case Kind::kOutput:
        out.append(to_text(evaluator_.evaluate(statement.values[0], scope)));
        break;
      case Kind::kSet:
        evaluator_.assign(statement.targets[0], evaluator_.evaluate(statement.values[0], scope), scope);
        break;
      case Kind::kMacro:
      case Kind::kCall:
        define_macro(statement, scope, out);
        break;
      case Kind::kIf:
        return run_if(statement, scope, out);
      case Kind::kFor:
        return run_for(statement, scope, out);
      case Kind::kCapture:
        return run_capture(statement, scope, out);
      case Kind::kWith:
        return run_with(statement, scope, out);
      case Kind::kBreak:
        return Flow::kBreak;
      case Kind::kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  Flow run_if(const Statement& statement, Scope& scope, Text& out) {
    for (size_t i = 0; i < statement.blocks.size(); ++i) {
      if (i == statement.values.size() || evaluator_.evaluate(statement.values[i], scope).truthy()) {
        return run(statement.blocks[i], scope, out);
      }
    }
    return Flow::kNext;
  }

  Loop::Filter loop_filter(const Statement& statement, const Scope& scope) {
    if (statement.values.size() == 1) return nullptr;
    return [this, &statement, inner = scope_within(scope)](const Value& item) {
      evaluator_.assign(statement.targets[0], item, *inner);
      return evaluator_.evaluate(statement.values[1], *inner).truthy();
    };
  }

  Flow run_for(const Statement& statement, Scope& scope, Text& out) {
    const auto loop =
        std::make_shared<Loop>(iterate(evaluator_.evaluate(statement.values[0], scope)), loop_filter(statement, scope));
    const auto inner = scope_within(scope);
    bool completed_a_turn = false;  // in jinja2, one that `break` or `continue` cut short does not count
    while (const Value* item = loop->advance()) {
      inner->set("loop", ObjectPtr(loop));
      evaluator_.assign(statement.targets[0], *item, *inner);
      const Flow flow = run(statement.blocks[0], *inner, out);
      inner->clear();
      if (flow == Flow::kBreak) break;
      completed_a_turn = completed_a_turn || flow == Flow::kNext;
    }
    loop->finish();
    return completed_a_turn || statement.blocks.size() == 1 ? Flow::kNext : run(statement.blocks[1], *inner, out);
  }

  Flow run_capture(const Statement& statement, Scope& scope, Text& out) {
    const auto inner = scope_within(scope);
    Text captured;
    if (const Flow flow = run(statement.blocks[0], *inner, captured); flow != Flow::kNext) return flow;
    inner->set(Evaluator::kBodyVariable, captured);
    const Value value = evaluator_.evaluate(statement.values[0], *inner);
    if (statement.targets.empty()) {
      out.append(value.text());
    } else {
      evaluator_.assign(statement.targets[0], value, scope);
    }
    return Flow::kNext;
  }

  Flow run_with(const Statement& statement, Scope& scope, Text& out) {
    const auto inner = scope_within(scope);
    for (size_t i = 0; i < statement.targets.size(); ++i) {
      evaluator_.assign(statement.targets[i], evaluator_.evaluate(statement.values[i], scope), *inner);
    }
    return run(statement.blocks[0], *inner, out);
  }

  // Names the macro or, for a `call` block, passes it as the caller.
  void define_macro(const Statement& statement, Scope& scope, Text& out) {
    const Value macro = make_function([this, &statement, home = scope.weak_from_this()](const Arguments& arguments) {
      const std::shared_ptr<Scope> outer = home.lock();
      if (!outer) throw Error(unsupported("calling a macro after the block that defined it"));
      const auto inner = scope_within(*outer);
      bind_parameters(statement, arguments, *inner);
      Text text;
      run(statement.blocks[0], *inner, text);
      return Value(text);
    });
    if (statement.call) {
      out.append(to_text(evaluator_.call(*statement.call, scope, &macro)));
    } else {
      scope.set(statement.name.view(), macro);
    }
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope) {
    bind_extra_arguments(macro, arguments, scope);
    const size_t first_default = macro.targets.size() - macro.values.size();
    const auto given = [&](size_t i) {
      return i < arguments.positional.size() ? &arguments.positional[i]
                                             : arguments.find(macro.targets[i].value.text().view());
    };
    for (size_t i = 0; i < macro.targets.size(); ++i) {
      const Text& name = macro.targets[i].value.text();
      scope.set(name.view(), given(i) != nullptr ? *given(i) : Undefined{name});
    }
    for (size_t i = first_default; i < macro.targets.size(); ++i) {
      if (given(i) != nullptr) continue;
      evaluator_.assign(macro.targets[i], evaluator_.evaluate(macro.values[i - first_default], scope), scope);
    }
  }

  // What no parameter takes goes to `varargs`, `kwargs` and `caller`, if the macro reads them.
  static void bind_extra_arguments(const Statement& macro, const Arguments& arguments, Scope& scope) {
    const size_t filled = std::min(arguments.positional.size(), macro.targets.size());
    const auto unfilled = std::span(macro.targets).subspan(filled);
    if (macro.reads_varargs) {
      scope.set("varargs", List(arguments.positional, List::Kind::kTuple).sublist(filled, arguments.positional.size()));
    } else if (filled < arguments.positional.size()) {
      throw Error("the macro '" + macro.name.str() + "' takes at most " + std::to_string(filled) + " arguments");
    }
    if (macro.reads_caller) scope.set("caller", Undefined{Text("caller")});
    std::vector<Dict::Entry> kwargs;
    for (const Dict::Entry& entry : arguments.named) {
      const auto is_named = [&](const Expression& parameter) { return parameter.value == entry.first; };
      if (std::any_of(unfilled.begin(), unfilled.end(), is_named)) continue;
      if (macro.reads_caller && entry.first == "caller") {
        scope.set("caller", entry.second);
      } else if (macro.reads_kwargs) {
        kwargs.push_back(entry);
      } else {
        throw Error("the macro '" + macro.name.str() + "' takes no argument '" + entry.first.text().str() + "'");
      }
    }
    if (macro.reads_kwargs) scope.set("kwargs", Dict(std::move(kwargs)));
  }

  Evaluator& evaluator_;
};

}  // namespace

Text render(const Program& program, const Dict& variables) {
  Evaluator evaluator(variables);
  const auto scope = std::make_shared<Scope>(nullptr);
  for (const Text& name : program.own_names) scope->set(name.view(), Undefined{name});
  try {
    Text out;
    Renderer(evaluator).run(program.body, *scope, out);
    return out;
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Error(evaluator.line(), error.what());
  }
}

}  // namespace tf::jinja
