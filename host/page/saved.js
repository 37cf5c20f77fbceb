// Chats are kept in this browser. Their titles are apart from their turns, so that listing them loads no picture.

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

let database;

async function transaction(mode) {
  database ??= outcome(
    Object.assign(indexedDB.open("tf-host"), {
      onupgradeneeded: ({ target }) => ["titles", "turns"].forEach((name) => target.result.createObjectStore(name)),
    }),
  );
  return (await database).transaction(["titles", "turns"], mode);
}

const saved = {
  // The newest first.
  async list() {
    const titles = await outcome((await transaction("readonly")).objectStore("titles").getAll());
    return titles.sort((one, other) => other.changed - one.changed);
  },

  load: async (id) => (await outcome((await transaction("readonly")).objectStore("turns").get(id))) ?? [],

  // A chat with no turns is deleted.
  async store(id, turns) {
    const change = await transaction("readwrite");
    if (turns.length) {
      const title = turns[0].text.trim().slice(0, 60) || "An attachment";
      change.objectStore("titles").put({ id, title, changed: Date.now() }, id);
      change.objectStore("turns").put(turns, id);
    } else {
      for (const name of change.objectStoreNames) change.objectStore(name).delete(id);
    }
    await outcome(change);
  },
};

