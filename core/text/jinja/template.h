// A Jinja engine that gives what jinja2 gives when transformers sets it up for chat templates: sandboxed and immutable,
// with trim_blocks, lstrip_blocks, loop controls, the generation tag, raise_exception, strftime_now and its own tojson.
//
// Source goes through the lexer, the parser and the resolver once; the renderer and the evaluator then walk the tree.
#pragma once

#include <memory>
#include <string_view>

#include "core/text/jinja/value.h"
#include "core/text/marked_text.h"

namespace tf::jinja {

struct Program;

class Template {
 public:
  // Throws Error, with the line, for a syntax error or a construct that the engine lacks.
  explicit Template(std::string_view source);

  // Throws Error. Any thread may call it.
  core::MarkedText render(const Dict& variables) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace tf::jinja
