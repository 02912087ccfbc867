// Under the message box: how long the server has kept the page waiting.

import { byId } from "./dom.js";

const SHOWN_AFTER_SECONDS = 3;

const waits = new Set();

/** Runs `work`, which is given a function to name the cause of the wait. */
export async function waitingFor(work) {
  const wait = { since: Date.now() };
  const clock = setInterval(draw, 1000);
  waits.add(wait);
  try {
    return await work((cause) => {
      wait.cause = cause;
      draw();
    });
  } finally {
    clearInterval(clock);
    waits.delete(wait);
    draw();
  }
}

function draw() {
  const [{ since = Date.now(), cause } = {}] = waits;
  const seconds = Math.floor((Date.now() - since) / 1000);
  const line = byId("waiting");
  line.hidden = !cause && seconds < SHOWN_AFTER_SECONDS;
  if (!line.hidden) line.textContent = `${cause ?? "Waiting for the server"} (${seconds} s)`;
}
