/* Offers the plugin that RELAYED names, with each table cut to its size in the headers beside this file. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "abi/draft.h"
#include "abi/handover.h"
#include "abi/kernels.h"
#include "abi/latent.h"
#include "abi/plugin.h"
#include "abi/snapshot.h"
#include "abi/vision.h"

static struct {
  const char* id;
  uint32_t size;
  uint64_t words[16]; /* zero while the plugin has no such table */
} tables[] = {{TF_GENERATE, TF_GENERATE_SIZE}, {TF_DRAFT, TF_DRAFT_SIZE},    {TF_SNAPSHOT, TF_SNAPSHOT_SIZE},
              {TF_HANDOVER, TF_HANDOVER_SIZE}, {TF_VISION, TF_VISION_SIZE},  {TF_LATENT, TF_LATENT_SIZE},
              {TF_KERNELS, TF_KERNELS_SIZE},   {TF_INSPECT, TF_INSPECT_SIZE}};
enum { kCount = sizeof(tables) / sizeof(tables[0]) };

static void cut(void* to, const void* from, uint32_t size) {
  memcpy(to, from, size);
  memcpy(to, &size, sizeof(size));
}

static const void* capability(const char* id) {
  for (int i = 0; i < kCount; ++i) {
    if (strcmp(id, tables[i].id) == 0 && tables[i].words[0] != 0) return tables[i].words;
  }
  return NULL;
}

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static const char* ids[kCount + 1];
  static tf_plugin plugin;
  const tf_plugin* (*entry)(const tf_host*) = NULL;
  *(void**)&entry = dlsym(dlopen(getenv("RELAYED"), RTLD_NOW | RTLD_LOCAL), "tf_plugin_entry");
  const tf_plugin* relayed = entry(host);
  for (int i = 0, offered = 0; i < kCount; ++i) {
    const void* table = relayed->capability(tables[i].id);
    if (table == NULL) continue;
    cut(tables[i].words, table, tables[i].size);
    ids[offered++] = tables[i].id;
  }
  cut(&plugin, relayed, TF_PLUGIN_SIZE);
  plugin.capabilities = ids;
  plugin.capability = capability;
  return &plugin;
}
