// The mixers that the SDK ships. Each is written as a plugin's own would be: see Mixer in model.h.
#pragma once

#include "sdk/blocks/attention/attention.h"
#include "sdk/blocks/delta_net/delta_net.h"
#include "sdk/blocks/mamba/mamba.h"
#include "sdk/blocks/mlp/mlp.h"
#include "sdk/blocks/moe/moe.h"
#include "sdk/model/model.h"
