#pragma once

#include <boost/json/fwd.hpp>

#include "core/plugins/language_instance.h"
#include "tests/tools/tensor_writer.h"

namespace tf::testing {

// Runs a script's steps straight on a plugin, with no scheduler and no tokenizer:
//
//     {"lanes": N, "context": N, "trace": false, "own_drafter": false, "steps": [
//       {"open": LANE}, {"close": LANE},
//       {"prompt": {"lane": LANE, "tokens": [...]}},
//       {"propose": [{"lane": LANE, "pending": TOKEN, "depth": N, "sampling": {...}}]},
//       {"round": [{"lane": LANE, "tokens": [...], "keep": ROWS,
//                   "sampling": {"temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 0}}]}]}
//
// The values shown are the defaults, and `keep` defaults to all rows. A prompt too long for one piece is cut.
// Round i gives "i.logits" F32 [rows of all windows, vocab], "i.drawn" I32 (the plugin's draws, or the host's if it
// does not draw) and "i.host_drawn" I32 (the host's draws from those logits). A proposal gives "i.drafts" I32, of all
// its lanes in order. With "trace", step i also gives "i.NAME" for each value that the plugin traces. A drafter that
// looks past a prompt sees the token that the script next gives that lane.
TensorWriter run_probe(core::LanguageInstance& instance, const boost::json::object& script);

}  // namespace tf::testing
