function showTab() {
  for (const tab of ["chat", "plugins"]) {
    const isShown = (location.hash === "#plugins") === (tab === "plugins");
    $(tab).hidden = !isShown;
    $(`to-${tab}`).ariaCurrent = isShown;
  }
}

async function refresh() {
  // A server that comes back may have other models.
  if ($("key-form").hidden) await refreshPlugins().catch(() => (shownPlugins = ""));
  await refreshHealth();
}

async function keepRefreshing() {
  if (!document.hidden || !shownPlugins) await refresh();
  setTimeout(keepRefreshing, 1000);
}

$("key-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  $("key").value = "";
  $("key-form").hidden = true;
  refresh();
};
$("composer").onsubmit = (event) => {
  event.preventDefault();
  if (chat.stopper) chat.stopper.abort();
  else send();
};
$("prompt").onkeydown = (event) => {
  if (isSendKey(event)) send();
};
$("prompt").oninput = fitPrompt;
$("prompt").onpaste = (event) => {
  // A spreadsheet's cells come as text and as a picture.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
  event.preventDefault();
  attach(event.clipboardData.files);
};
$("attach").onclick = () => $("files").click();
$("files").onchange = () => {
  attach($("files").files);
  $("files").value = "";
};
$("clear").onclick = () => openChat();
$("chats").onchange = () => openChat($("chats").value);
$("forget").onclick = forgetChat;
$("model").onchange = showModel;

document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.className = "dropping";
};
document.ondragleave = () => (document.body.className = "");
document.ondrop = (event) => {
  document.body.className = "";
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  location.hash = "chat";
  attach(event.dataTransfer.files);
};
window.onhashchange = showTab;

showTab();
openChat(sessionStorage.getItem("chat"));
keepRefreshing();
