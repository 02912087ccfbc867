import { hasKey } from "./api.js";
import { byId, copy } from "./dom.js";
import * as snippets from "./snippets.js";

const dialog = byId("code-dialog");

export function showCode({ request, about }) {
  byId("code-about").textContent = about;
  const server = { base: new URL("v1", document.baseURI).href, keyed: hasKey() };
  dialog.onchange = () => {
    byId("code").textContent = snippets[dialog.querySelector(":checked").value](request, server);
  };
  dialog.onchange();
  dialog.showModal();
}

byId("copy-code").onclick = (event) => copy(byId("code").textContent, event.currentTarget);
