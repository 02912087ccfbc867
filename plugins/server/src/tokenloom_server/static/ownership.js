// One tab at a time works on a chat, so none writes over another's. Web Locks would need HTTPS.

import { forget, read, update } from "./memory.js";

const PATIENCE_MS = 2000;

const otherTabs = new BroadcastChannel("tokenloom.owners");
let owned = null;
let giveUp = async () => {};

export const isOwner = () => owned !== null;

/** The tab that takes the chat waits for `listener`, which must store what is not yet stored. */
export const onTaken = (listener) => (giveUp = listener);

export const isOwnedElsewhere = (id) => isMarked(id) && ask(id, "want");

/** Returns whether the chat is now this tab's. Unless `insists`, a tab that has it keeps it. */
export async function claim(id, { insists = false } = {}) {
  if (insists && isMarked(id)) await ask(id, "take");
  else if (await isOwnedElsewhere(id)) return false;
  // A tab that was too slow to answer reads this when it wakes.
  otherTabs.postMessage({ id, word: "take" });
  update(localStorage, `owned.${id}`, {});
  owned = id;
  return true;
}

export function release() {
  if (owned) forget(`owned.${owned}`);
  owned = null;
}

/** The mark saves asking about a chat that nobody has. One that a crash left behind gets no answer. */
const isMarked = (id) => read(localStorage, `owned.${id}`, null) !== null;

function ask(id, word) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  otherTabs.postMessage({ id, word });
  return new Promise((resolve) => {
    const hear = ({ data }) => data.id === id && data.answers === word && resolve(true);
    otherTabs.addEventListener("message", hear, { signal });
    signal.onabort = () => resolve(false);
  });
}

otherTabs.onmessage = async ({ data: { id, word } }) => {
  if (!word || id !== owned) return;
  if (word === "take") {
    owned = null;
    await giveUp();
  }
  otherTabs.postMessage({ id, answers: word });
};
addEventListener("pagehide", release);
