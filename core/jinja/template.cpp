#include "core/jinja/template.h"

#include "core/jinja/budget.h"
#include "core/jinja/parser.h"
#include "core/jinja/renderer.h"
#include "core/jinja/resolver.h"

namespace tf::jinja {

Template::Template(std::string_view source) : program_(std::make_shared<Program>(resolve(parse(source)))) {}

core::MarkedText Template::render(const Dict& variables) const {
  const Budget budget;
  return jinja::render(*program_, variables).to_marked_text();
}

}  // namespace tf::jinja
