#pragma once

#include <boost/json/object.hpp>

#include "host/generation/generator.h"

namespace tf::host {

// As vLLM's /tokenizer_info: the special tokens and the chat template, under their names in tokenizer_config.json.
boost::json::object describe_tokenizer(const Generator& generator);

}  // namespace tf::host
