// A turn is a question's `text` and `attachments`, its `reply` as a message, and the `note` under that.
const chat = { id: "", turns: [], stopper: null };

function notify(text = "") {
  $("notice").textContent = text;
  $("notice").hidden = !text;
}

function isSendKey(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return false;
  event.preventDefault();
  return true;
}

function fitPrompt() {
  $("prompt").style.height = "auto";
  $("prompt").style.height = `${$("prompt").scrollHeight}px`;
}

// Follows the end of the log, unless the reader has scrolled away from it.
function keepingToEnd(change) {
  const log = $("log");
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

class ReplyView {
  message;
  #thoughts = element("div", { className: "text" });
  #reasoning = element("details", { className: "reasoning", open: true }, element("summary", {}, "Thinking"), this.#thoughts);
  #answer = element("div", { className: "answer" });
  #figures = element("p", { className: "figures" });
  #frame = 0;
  node = element("div", { className: "assistant", ariaBusy: "true" }, this.#reasoning, this.#answer, this.#figures);

  constructor(message = { role: "assistant", content: "", reasoning_content: "" }) {
    this.message = message;
    this.#draw();
  }

  add({ content, reasoning_content }) {
    this.message.content += content ?? "";
    this.message.reasoning_content += reasoning_content ?? "";
    this.#frame ||= requestAnimationFrame(() => keepingToEnd(() => this.#draw()));
  }

  end(note, isError = false) {
    cancelAnimationFrame(this.#frame);
    keepingToEnd(() => {
      this.#draw();
      this.#figures.textContent = note;
      this.#figures.className = isError ? "error" : "figures";
      this.node.ariaBusy = "false";
    });
  }

  #draw() {
    this.#frame = 0;
    this.#reasoning.hidden = !this.message.reasoning_content.trim();
    this.#thoughts.textContent = this.message.reasoning_content.trim();
    this.#answer.replaceChildren(...formatted(this.message.content.trim()));
  }
}

function describeReply({ usage, tensorfold, reason }) {
  return [
    `${count(usage.completion_tokens)} tokens`,
    `${count(tensorfold.tokens_per_second)} a second`,
    `first after ${count(tensorfold.time_to_first_token * 1000)} ms`,
    `${count(usage.prompt_tokens_details.cached_tokens)} of ${count(usage.prompt_tokens)} prompt tokens cached`,
    ...(reason === "length" ? ["cut at the limit"] : []),
  ].join(" · ");
}

function questionOf({ text, attachments }) {
  const parts = attachments.map((url) => ({ type: `${kindOf(url)}_url`, [`${kindOf(url)}_url`]: { url } }));
  return { role: "user", content: parts.length ? [...parts, { type: "text", text }] : text };
}

function requestBody(earlier, question) {
  const system = $("system").value.trim();
  const numberIn = (id) => ($(id).value === "" ? undefined : Number($(id).value));
  const history = earlier.flatMap((turn) => [questionOf(turn), turn.reply]);
  return JSON.stringify({
    model: $("model").value,
    messages: [...(system ? [{ role: "system", content: system }] : []), ...history, questionOf(question)],
    temperature: numberIn("temperature"),
    max_tokens: numberIn("max-tokens"),
    chat_template_kwargs: { enable_thinking: $("thinking").checked },
    stream: true,
    stream_options: { include_usage: true },
  });
}

async function streamReply(body, reply, signal) {
  const ending = {};
  const response = await call("v1/chat/completions", { method: "POST", body, signal });
  for await (const { choices, usage, tensorfold } of events(response)) {
    if (choices.length) reply.add(choices[0].delta);
    ending.reason ??= choices[0]?.finish_reason;
    ending.usage ??= usage;
    ending.tensorfold ??= tensorfold;
  }
  return describeReply(ending);
}

const action = (label, className, onclick) => element("button", { type: "button", className, onclick }, label);

function questionView({ text, attachments }) {
  return element("div", { className: "user" }, ...attachments.map((url) => preview(url, true)), element("div", { className: "text" }, text));
}

// Asking again from a turn drops those after it.
function editorView(index, onCancel) {
  const turn = chat.turns[index];
  const box = element("textarea", { value: turn.text, rows: 3, ariaLabel: "Your message" });
  const submit = () => (box.value.trim() || turn.attachments.length) && ask({ ...turn, text: box.value }, index);
  box.onkeydown = (event) => {
    if (event.key === "Escape") onCancel();
    if (isSendKey(event)) submit();
  };
  const buttons = [element("span", { className: "gap" }), action("Cancel", "cancel", onCancel), action("Send", "primary", submit)];
  return element("div", { className: "editor" }, box, element("div", { className: "row" }, ...buttons));
}

function turnView(turn, index) {
  const question = questionView(turn);
  const reply = new ReplyView(turn.reply);
  reply.end(turn.note);
  const edit = () => {
    const editor = editorView(index, () => editor.replaceWith(question));
    question.replaceWith(editor);
    editor.firstChild.focus();
  };
  const actions = [action("Edit", "edit", edit), action("Regenerate", "regenerate", () => ask(turn, index))];
  return element("div", { className: "turn" }, question, reply.node, element("div", { className: "actions row" }, ...actions));
}

function showTurns(turns) {
  $("turns").replaceChildren(...turns.map(turnView));
  $("welcome").hidden = turns.length > 0;
  $("log").scrollTop = $("log").scrollHeight;
}

// A chat goes on without being kept where the browser has no room, or allows no storage.
async function withSavedChats(use) {
  try {
    await use();
    const options = (await saved.list()).map(({ id, title }) => new Option(title, id));
    $("chats").replaceChildren(new Option("New chat", ""), ...options);
    $("chats").value = chat.turns.length ? chat.id : "";
    $("forget").disabled = !chat.turns.length;
  } catch (error) {
    notify(`This browser cannot keep the chat: ${error.message}`);
  }
}

function setBusy(stopper) {
  chat.stopper = stopper;
  $("send").textContent = stopper ? "Stop" : "Send";
  $("turns").classList.toggle("busy", !!stopper);
}

// Makes `question` the turn at `index`, and the last. If it fails, the chat stays as it was and the result is false.
async function ask(question, index) {
  if (chat.stopper) return false;
  const { id, turns } = chat;
  const earlier = turns.slice(0, index);
  const reply = new ReplyView();
  const node = element("div", { className: "turn" }, questionView(question), reply.node);
  [...$("turns").children].slice(index).forEach((later) => later.remove());
  $("turns").append(node);
  $("welcome").hidden = true;
  $("log").scrollTop = $("log").scrollHeight;
  notify();

  const stopper = new AbortController();
  setBusy(stopper);
  let note = "Stopped";
  try {
    note = await streamReply(requestBody(earlier, question), reply, stopper.signal);
  } catch (error) {
    if (!stopper.signal.aborted) {
      reply.end(error.message, true);
      node.before(...turns.slice(index).map((turn, after) => turnView(turn, index + after)));
      $("log").scrollTop = $("log").scrollHeight;
      setBusy(null);
      return false;
    }
  }
  const turn = { ...question, reply: reply.message, note };
  if (chat.id === id) {
    chat.turns = [...earlier, turn];
    keepingToEnd(() => node.replaceWith(turnView(turn, index)));
  }
  await withSavedChats(() => saved.store(id, [...earlier, turn]));
  setBusy(null);
  return true;
}

// A question that fails goes back into the box.
async function send() {
  const question = { text: $("prompt").value, attachments };
  if (chat.stopper || (!question.text.trim() && !attachments.length)) return;
  $("prompt").value = "";
  fitPrompt();
  setAttachments([]);
  if (await ask(question, chat.turns.length)) return;
  $("prompt").value ||= question.text;
  fitPrompt();
  setAttachments([...question.attachments, ...attachments]);
}

// Without an id, a new one. A tab comes back to its chat after a reload.
async function openChat(id) {
  chat.stopper?.abort();
  chat.id = id || crypto.getRandomValues(new Uint32Array(2)).join("-");
  chat.turns = [];
  sessionStorage.setItem("chat", chat.id);
  showTurns([]);
  notify();
  $("prompt").focus();
  await withSavedChats(async () => {
    const turns = id ? await saved.load(id) : [];
    if (chat.id === id) showTurns((chat.turns = turns));
  });
}

async function forgetChat() {
  if (chat.stopper) return notify("Stop the reply first.");
  await withSavedChats(() => saved.store(chat.id, []));
  await openChat();
}

