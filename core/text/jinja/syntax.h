// The tree of a parsed template.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/text/jinja/function.h"
#include "core/text/jinja/operators.h"

namespace tf::jinja {

struct Expression {
  // Beside each kind, its operands.
  enum class Kind : uint8_t {
    kLiteral,
    kName,
    kBody,         // the text that a `set` or `filter` block captured
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, ...
    kAttribute,    // owner
    kItem,         // owner, key
    kSlice,        // owner, start, stop, step
    kCall,         // function, arguments...
    kFilter,       // subject, arguments...
    kTest,         // subject, arguments...
    kNot,          // operand
    kNegative,     // operand
    kPositive,     // operand
    kAnd,          // operands...
    kOr,           // operands...
    kArithmetic,   // operands..., combined from the left by `operators`
    kComparison,   // operands..., of which each pair of neighbours must satisfy its operator
    kConditional,  // condition, value if true, value if false
  };
  // How an argument is passed: f(x), f(keyword=x), f(*x) or f(**x).
  enum class Passing : uint8_t { kPositional, kNamed, kSpreadList, kSpreadDict };

  Kind kind = Kind::kLiteral;
  Passing passing = Passing::kPositional;
  int line = 0;
  int height = 1;
  Value value;  // a literal's; or the name of a variable, attribute, filter or test
  Text keyword;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  Builtin builtin = nullptr;  // the filter or test, if the engine has it
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kOutput,   // values[0]
    kIf,       // values[i] guards blocks[i]; one more block is the `else`
    kFor,      // targets[0] in values[0], if values[1]; the body, and maybe the `else`
    kSet,      // targets[0] = values[0]
    kCapture,  // values[0] filters the text of blocks[0], which goes to targets[0] or, with none, is output
    kWith,     // targets[i] = values[i], within blocks[0]
    kMacro,    // targets are its parameters, values the defaults of the last ones, blocks[0] its body
    kCall,     // the same, for the `caller` that is passed to `call`
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kOutput;
  int line = 0;
  std::vector<Expression> targets;
  std::vector<Expression> values;
  std::vector<Block> blocks;

  // Of kMacro and kCall. A macro accepts further arguments only if its body reads them.
  Text name;
  std::optional<Expression> call;
  bool reads_varargs = false;
  bool reads_kwargs = false;
  bool reads_caller = false;
};

struct Program {
  Block body;
  // Names that the top level assigns before it reads them. They hide the caller's variables from the start.
  std::vector<Text> own_names;
};

}  // namespace tf::jinja
