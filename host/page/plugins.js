const KERNEL_COLUMNS = {
  Kernel: (kernel) => kernel.name,
  SM: (kernel) => kernel.architecture,
  Registers: (kernel) => kernel.registers,
  Threads: (kernel) => kernel.threads,
  Shared: (kernel) => bytes(kernel.static_shared_bytes + kernel.dynamic_shared_bytes),
  Cluster: (kernel) => kernel.cluster_blocks,
};

let shownPlugins = "";

function kernelRecords(kernels) {
  if (!kernels.length) return element("p", { className: "muted" }, "No GPU kernel records in this build");
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = kernels.map((kernel) => row("td", Object.values(KERNEL_COLUMNS).map((read) => read(kernel))));
  const table = element("table", {}, row("th", Object.keys(KERNEL_COLUMNS)), ...rows);
  const summary = element("summary", {}, `${count(kernels.length)} kernel records`);
  return element("details", {}, summary, element("div", { className: "records" }, table));
}

function pluginCard(plugin, kernels) {
  const chip = (text, className = "chip") => element("span", { className }, text);
  const served = live.models.filter((model) => model.plugin === plugin.name);
  return element(
    "article",
    { className: "plugin card" },
    element(
      "div",
      { className: "row" },
      element("h2", {}, plugin.name),
      ...served.map((model) => chip(`serves ${model.id}`, "chip on")),
      element("span", { className: "gap" }),
      element("span", { className: "muted mono", title: plugin.build_id }, `build ${plugin.build_id.slice(0, 12)}`),
    ),
    element("p", {}, plugin.description),
    element("div", { className: "row" }, ...plugin.capabilities.map((name) => chip(name))),
    element("p", { className: "muted mono" }, plugin.path),
    kernelRecords(kernels),
  );
}

// Models and records change only with a build.
async function refreshPlugins() {
  const plugins = await list("v1/plugins");
  if (JSON.stringify(plugins) === shownPlugins) return;
  const [models, builds] = await Promise.all([list("v1/models"), list("v1/plugins/kernels")]);
  const kernelsOf = (plugin) => builds.find((build) => build.build_id === plugin.build_id)?.kernels ?? [];
  setModels(models);
  $("plugins").replaceChildren(...plugins.map((plugin) => pluginCard(plugin, kernelsOf(plugin))));
  shownPlugins = JSON.stringify(plugins);
}

