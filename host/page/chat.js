const chat = { messages: [], images: [], stopper: null };

function notify(text = "") {
  $("notice").textContent = text;
  $("notice").hidden = !text;
}

function fitPrompt() {
  $("prompt").style.height = "auto";
  $("prompt").style.height = `${$("prompt").scrollHeight}px`;
}

function setImages(images) {
  chat.images = images;
  const thumbnail = (src, index) =>
    element(
      "button",
      { type: "button", title: "Remove", onclick: () => setImages(images.filter((_, other) => other !== index)) },
      element("img", { src, alt: "Remove this image" }),
    );
  $("attachments").replaceChildren(...images.map(thumbnail));
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

async function attach(files) {
  notify();
  if (!canSee()) return notify("This model cannot see images.");
  for (const file of [...files]) {
    try {
      if (!$("files").accept.split(",").includes(file.type)) throw new Error("only PNG, JPEG and WebP can be sent");
      const url = await dataUrl(file);
      setImages([...chat.images, url]);
    } catch (error) {
      notify(`${file.name}: ${error.message}`);
    }
  }
}

// Follows the end of the log, unless the reader has scrolled away from it.
function keepingToEnd(change) {
  const log = $("log");
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

class ReplyView {
  message = { role: "assistant", content: "", reasoning_content: "" };
  #thoughts = element("div", { className: "text" });
  #reasoning = element("details", { className: "reasoning", open: true }, element("summary", {}, "Thinking"), this.#thoughts);
  #answer = element("div", { className: "answer text" });
  #figures = element("p", { className: "figures" });
  #frame = 0;
  node = element("div", { className: "assistant", ariaBusy: "true" }, this.#reasoning, this.#answer, this.#figures);

  constructor() {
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

function requestBody(question) {
  const system = $("system").value.trim();
  const numberIn = (id) => ($(id).value === "" ? undefined : Number($(id).value));
  return JSON.stringify({
    model: $("model").value,
    messages: [...(system ? [{ role: "system", content: system }] : []), ...chat.messages, question],
    temperature: numberIn("temperature"),
    max_tokens: numberIn("max-tokens"),
    chat_template_kwargs: { enable_thinking: $("thinking").checked },
    stream: true,
    stream_options: { include_usage: true },
  });
}

async function streamReply(question, reply, signal) {
  const ending = {};
  const response = await call("v1/chat/completions", { method: "POST", body: requestBody(question), signal });
  for await (const { choices, usage, tensorfold } of events(response)) {
    if (choices.length) reply.add(choices[0].delta);
    ending.reason ??= choices[0]?.finish_reason;
    ending.usage ??= usage;
    ending.tensorfold ??= tensorfold;
  }
  reply.end(describeReply(ending));
}

// A question that fails stays out of the history, and goes back into the box.
async function send() {
  const text = $("prompt").value;
  const { images, messages } = chat;
  if (chat.stopper || (!text.trim() && !images.length)) return;
  const parts = [...images.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }];
  const question = { role: "user", content: images.length ? parts : text };
  const pictures = images.map((src) => element("img", { src, alt: "Your image" }));
  const reply = new ReplyView();
  $("welcome").hidden = true;
  $("turns").append(element("div", { className: "user" }, ...pictures, element("div", { className: "text" }, text)), reply.node);
  $("log").scrollTop = $("log").scrollHeight;
  $("prompt").value = "";
  fitPrompt();
  setImages([]);
  notify();

  chat.stopper = new AbortController();
  $("send").textContent = "Stop";
  try {
    await streamReply(question, reply, chat.stopper.signal);
    messages.push(question, reply.message);
  } catch (error) {
    if (chat.stopper.signal.aborted) {
      reply.end("Stopped");
      messages.push(question, reply.message);
    } else {
      reply.end(error.message, true);
      $("prompt").value ||= text;
      fitPrompt();
      setImages([...images, ...chat.images]);
    }
  }
  chat.stopper = null;
  $("send").textContent = "Send";
}

function clearChat() {
  chat.stopper?.abort();
  chat.messages = [];
  $("turns").replaceChildren();
  $("welcome").hidden = false;
  notify();
  $("prompt").focus();
}

