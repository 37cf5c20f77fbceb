const CHART_POINTS = 60;
const live = { models: [], last: null, rates: Array(CHART_POINTS).fill(0) };

const chosenModel = () => live.models.find((model) => model.id === $("model").value);
const can = (capability) => chosenModel()?.capabilities.includes(capability);

function showModel() {
  const model = chosenModel();
  const hint = can("vision") ? ` Drop or paste an image${can("video") ? " or a video" : ""} to ask about it.` : "";
  $("attach").hidden = !can("vision");
  $("welcome-note").textContent = model?.capabilities.includes("chat")
    ? `You are talking to ${model.id}.${hint}`
    : "This model does not chat.";
}

function setModels(models) {
  if (JSON.stringify(models) === JSON.stringify(live.models)) return;
  const wanted = models.find((model) => model.id === $("model").value) ?? models.find((model) => model.capabilities.includes("chat"));
  live.models = models;
  $("model").replaceChildren(...models.map((model) => new Option(model.id, model.id, false, model === wanted)));
  showModel();
}

function showRate({ id, generated_tokens: tokens = 0 }) {
  const at = performance.now();
  const { last } = live;
  const rate = last?.id === id ? (Math.max(0, tokens - last.tokens) * 1000) / (at - last.at) : 0;
  live.last = { id, tokens, at };
  live.rates = [...live.rates.slice(1), rate];
  const top = Math.max(1, ...live.rates);
  const points = live.rates.map((value, x) => `${x},${20 - (19 * value) / top}`).join(" ");
  $("rate").textContent = count(rate);
  $("chart-line").setAttribute("points", points);
  $("chart-area").setAttribute("points", `0,20 ${points} ${CHART_POINTS - 1},20`);
}

function showHealth(health) {
  const { lanes = 0, lanes_busy: busy = 0, queued = 0, prompt_tokens: read = 0, counters = {} } = health;
  const cached = counters.cached_tokens ?? 0;
  const model = chosenModel();
  showRate(health);
  $("busy").textContent = busy;
  $("lanes-note").textContent = `of ${lanes} busy, ${count(queued)} waiting`;
  $("lanes").replaceChildren(...Array.from({ length: lanes }, (_, lane) => element("i", { className: lane < busy ? "on" : "" })));
  $("hits").textContent = count(counters.cache_hits ?? 0);
  $("hits-note").textContent = `${percent(cached, cached + read)} of prompt tokens`;
  const facts = [
    ["Plugin", model?.plugin],
    ["Target", health.target],
    ["Memory", bytes(health.device_bytes)],
    ["Context", model?.context_length && count(model.context_length)],
    ["Drafter", health.drafter?.kind],
    ["Drafts accepted", counters.drafted && percent(counters.accepted, counters.drafted)],
    ["Generated", health.generated_tokens && count(health.generated_tokens)],
  ].filter(([, value]) => value);
  $("facts").replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function showRestarts({ restarts, last_restarts: last }) {
  const line = ({ time, cause }) => element("p", { className: "muted" }, `${new Date(time * 1000).toLocaleTimeString()} ${cause}`);
  $("restarts").hidden = restarts === 0;
  $("restarts").replaceChildren(element("h3", {}, `Worker restarts: ${count(restarts)}`), ...last.map(line).reverse());
}

// It is read whatever its status, since a fault is a 503 that names its cause.
async function refreshHealth() {
  let state = "Offline";
  try {
    const { models, worker } = await (await fetch("health")).json();
    showHealth(models.find((model) => model.id === $("model").value) ?? models[0]);
    state = models.find((model) => model.error)?.error ?? (worker.state === "serving" ? "Serving" : "Restarting");
    showRestarts(worker);
  } catch {
    live.last = null;
  }
  $("state").textContent = state;
  $("state").className = state === "Serving" ? "ok" : "";
}

