#include <initializer_list>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/expression_parser.h"
#include "core/text/jinja/passes.h"

namespace tf::jinja {
namespace {

using Kind = Statement::Kind;

class Parser {
 public:
  explicit Parser(TokenStream& tokens) : tokens_(tokens), expressions_(tokens) {}

  // Up to the end of the template or, if there are `closers`, to the name of one.
  Block statements(std::initializer_list<std::string_view> closers) {
    const Nesting nesting(depth_, kMaxSyntaxDepth, "blocks");
    Block block;
    while (!tokens_.at(Token::Kind::kEnd)) {
      const Token& token = tokens_.next();
      for (const std::string_view closer : closers) {
        if (token.kind == Token::Kind::kBlockBegin && tokens_.at(closer)) return block;
      }
      Statement& statement = block.emplace_back();
      statement.line = token.line;
      if (token.kind == Token::Kind::kData) {
        statement.values.push_back(expressions_.leaf(Expression::Kind::kLiteral, Text(token.text)));
      } else if (token.kind == Token::Kind::kOutputBegin) {
        statement.values.push_back(expressions_.expressions());
        tokens_.expect(Token::Kind::kOutputEnd);
      } else {
        parse_tag(statement);
        tokens_.expect(Token::Kind::kBlockEnd);
      }
    }
    if (closers.size() > 0) tokens_.fail_expecting("'" + std::string(*closers.begin()) + "'");
    return block;
  }

 private:
  void parse_tag(Statement& statement) {
    const std::string& tag = tokens_.expect(Token::Kind::kName).text;
    if (tag == "if") return parse_if(statement);
    if (tag == "for") return parse_for(statement);
    if (tag == "set") return parse_set(statement);
    if (tag == "macro") return parse_macro(statement);
    if (tag == "call") return parse_call(statement);
    if (tag == "with") return parse_with(statement);
    if (tag == "filter") return parse_capture(statement, expressions_.filter(captured_text()), "endfilter");
    // transformers' own tag marks the assistant's words for training; here it only prints them.
    if (tag == "generation") return parse_capture(statement, captured_text(), "endgeneration");
    if (tag.starts_with("end") || tag == "else" || tag == "elif") throw Error("unexpected '" + tag + "'");
    if (tag != "break" && tag != "continue") throw Error(unsupported("the tag '" + tag + "'"));
    statement.kind = tag == "break" ? Kind::kBreak : Kind::kContinue;
  }

  // Ends the current tag, reads a block, and returns which of `closers` ended it.
  std::string_view parse_body(Statement& statement, std::initializer_list<std::string_view> closers) {
    tokens_.accept(":");
    tokens_.expect(Token::Kind::kBlockEnd);
    statement.blocks.push_back(statements(closers));
    return tokens_.next().text;
  }

  void parse_if(Statement& statement) {
    statement.kind = Kind::kIf;
    std::string_view closer = "elif";
    while (closer == "elif") {
      statement.values.push_back(expressions_.expressions(false));
      closer = parse_body(statement, {"endif", "elif", "else"});
    }
    if (closer == "else") parse_body(statement, {"endif"});
  }

  void parse_for(Statement& statement) {
    statement.kind = Kind::kFor;
    statement.targets.push_back(expressions_.target());
    tokens_.expect("in");
    statement.values.push_back(expressions_.expressions(false));
    if (tokens_.accept("if")) statement.values.push_back(expressions_.expression());
    if (tokens_.at("recursive")) throw Error(unsupported("a recursive loop"));
    if (parse_body(statement, {"endfor", "else"}) == "else") parse_body(statement, {"endfor"});
  }

  void parse_set(Statement& statement) {
    statement.targets.push_back(expressions_.target(true));
    if (!tokens_.accept("=")) return parse_capture(statement, captured_text(), "endset");
    statement.kind = Kind::kSet;
    statement.values.push_back(expressions_.expressions());
  }

  Expression captured_text() const { return expressions_.leaf(Expression::Kind::kBody); }

  void parse_capture(Statement& statement, Expression filtered, std::string_view closer) {
    statement.kind = Kind::kCapture;
    while (tokens_.accept("|")) filtered = expressions_.filter(std::move(filtered));
    statement.values.push_back(std::move(filtered));
    parse_body(statement, {closer});
  }

  void parse_with(Statement& statement) {
    statement.kind = Kind::kWith;
    while (!tokens_.at(Token::Kind::kBlockEnd)) {
      if (!statement.targets.empty()) tokens_.expect(",");
      statement.targets.push_back(expressions_.target());
      tokens_.expect("=");
      statement.values.push_back(expressions_.expression());
    }
    parse_body(statement, {"endwith"});
  }

  void parse_signature(Statement& statement) {
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!statement.targets.empty()) tokens_.expect(",");
      statement.targets.push_back(expressions_.name());
      if (tokens_.accept("=")) {
        statement.values.push_back(expressions_.expression());
      } else if (!statement.values.empty()) {
        throw Error("a parameter without a default follows one with");
      }
    }
  }

  void parse_macro(Statement& statement) {
    statement.kind = Kind::kMacro;
    statement.name = expressions_.name().value.text();
    parse_signature(statement);
    parse_body(statement, {"endmacro"});
  }

  void parse_call(Statement& statement) {
    statement.kind = Kind::kCall;
    statement.name = Text("caller");
    if (tokens_.at("(")) parse_signature(statement);
    statement.call = expressions_.expression();
    if (statement.call->kind != Expression::Kind::kCall) throw Error("'call' must be followed by a call");
    parse_body(statement, {"endcall"});
  }

  TokenStream& tokens_;
  ExpressionParser expressions_;
  int depth_ = 0;
};

}  // namespace

Block parse(std::string_view source) {
  TokenStream tokens(tokenize(source));
  try {
    return Parser(tokens).statements({});
  } catch (const Error& error) {
    throw Error(tokens.line(), error.what());
  }
}

}  // namespace tf::jinja
