#include "core/text/jinja/template.h"

#include "core/text/jinja/budget.h"
#include "core/text/jinja/passes.h"

namespace tf::jinja {

Template::Template(std::string_view source) : program_(std::make_shared<Program>(resolve(parse(source)))) {}

core::MarkedText Template::render(const Dict& variables) const {
  const Budget budget;
  return jinja::render(*program_, variables).to_marked_text();
}

}  // namespace tf::jinja
