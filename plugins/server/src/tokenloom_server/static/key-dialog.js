import { byId } from "./dom.js";

let asking = null;

/** The key that was entered, or "" if the dialog was dismissed. Calls that overlap share one dialog. */
export function askForKey({ refused }) {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    const input = byId("key");
    let key = "";
    byId("key-refused").hidden = !refused;
    byId("key-form").onsubmit = (event) => {
      event.preventDefault();
      key = input.value.trim();
      dialog.close();
    };
    dialog.onclose = () => {
      input.value = "";
      asking = null;
      resolve(key);
    };
    dialog.showModal();
  });
  return asking;
}
