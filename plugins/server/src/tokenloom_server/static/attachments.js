// The files that go with the next message: chosen, pasted or dropped. Each is `{kind, name, url}`.

import { byId, fill, h, iconButton, notify } from "./dom.js";
import { isOwner } from "./ownership.js";
import { clearRefusal } from "./refusal.js";

// Every turn sends them again, as base64, within the server's limit on a body.
const MOST_FILE_MB = 48;
const MOST_PICTURE_BYTES = 3 * 2 ** 20;
const LONGEST_SIDE = 2048;

const KINDS = {
  picture: {
    // What the browser cannot read, the server may.
    prepared: (file) => (file.size > MOST_PICTURE_BYTES ? shrunk(file).catch(() => file) : file),
    part: ({ url }) => ({ type: "image_url", image_url: { url } }),
    preview: ({ name, url }) =>
      h("img", { src: url, alt: name, title: name, onerror: ({ target }) => target.replaceWith(tag(name)) }),
  },
  // The server tells the format by the content, and says what it cannot read.
  file: {
    prepared: (file) => file,
    part: ({ name, url }) => ({ type: "file", file: { filename: name, file_data: url } }),
    preview: ({ name }) => tag(name),
  },
};

const chooser = byId("attachment-files");
let conversation = null;
let reading = Promise.resolve();

export const partOf = (attachment) => KINDS[attachment.kind].part(attachment);

export const preview = (attachment) => KINDS[attachment.kind].preview(attachment);

const tag = (name) => h("span.file", { title: name, dir: "auto" }, name);

// Not every system knows the type of a phone's photos.
const isPicture = ({ type, name }) => type.startsWith("image/") || /\.(hei[cf]|hif|avif)$/i.test(name);

/** Resolves once the files that were given so far are attached. */
export const filesRead = () => reading;

export function showAttached(opened) {
  conversation = opened;
  const remove = (each) => iconButton("close", `Remove ${each.name}`, () => detach([each]));
  fill(
    byId("attached"),
    conversation.attached.map((each) => h("div", {}, preview(each), remove(each))),
  );
}

export function detach(attachments) {
  if (attachments.length) setAttached(conversation.attached.filter((each) => !attachments.includes(each)));
}

function setAttached(attachments) {
  conversation.setAttached(attachments);
  showAttached(conversation);
  clearRefusal();
}

function attach(files) {
  if (!isOwner()) return;
  for (const file of files)
    reading = reading
      .then(() => attachmentOf(file))
      .then((attachment) => setAttached([...conversation.attached, attachment]))
      .catch((error) => notify(`${file.name} was not attached: ${error.message}`));
}

async function attachmentOf(file) {
  const kind = isPicture(file) ? "picture" : "file";
  const data = await KINDS[kind].prepared(file);
  if (data.size > MOST_FILE_MB * 2 ** 20) throw new Error(`it is larger than the limit of ${MOST_FILE_MB} MB`);
  return { kind, name: file.name, url: await dataUrl(data) };
}

async function shrunk(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(bitmap.width * scale, bitmap.height * scale);
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

const dataUrl = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });

function take(event, { files }) {
  if (!files.length) return;
  event.preventDefault();
  attach([...files]);
}

byId("attach").onclick = () => chooser.click();
chooser.onchange = () => {
  attach([...chooser.files]);
  chooser.value = "";
};
// A spreadsheet copies its cells as text with a picture of them. A file manager may add a file's name as text.
byId("prompt").onpaste = (event) => {
  const data = event.clipboardData;
  if (!(data.getData("text/plain") && [...data.files].every(isPicture))) take(event, data);
};
const pane = byId("composer").closest("main");
pane.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
pane.ondrop = (event) => take(event, event.dataTransfer);
