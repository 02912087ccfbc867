// The pictures that go with the next message: chosen, pasted or dropped.

import { byId, fill, h, iconButton, notify } from "./dom.js";

// Every turn sends them again, as base64, within the server's limit on a body.
const MOST_BYTES = 3 * 2 ** 20;
const LONGEST_SIDE = 2048;

const chooser = byId("picture-files");
let attached = [];

export const attachedPictures = () => attached;

export const thumbnail = ({ name, url }) => h("img", { src: url, alt: name, title: name });

export function detach(pictures) {
  attached = attached.filter((picture) => !pictures.includes(picture));
  draw();
}

function draw() {
  const remove = (picture) => iconButton("close", `Remove ${picture.name}`, () => detach([picture]));
  fill(byId("attached"), ...attached.map((picture) => h("div", {}, thumbnail(picture), remove(picture))));
}

async function attach(files) {
  for (const file of files) {
    try {
      if (!file.type.startsWith("image/")) throw new Error("it is no picture");
      const url = await dataUrl(file.size > MOST_BYTES ? await shrunk(file) : file);
      attached = [...attached, { name: file.name, url }];
      draw();
    } catch (error) {
      notify(`${file.name} was not attached: ${error.message}`);
    }
  }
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
// A spreadsheet copies its cells both as text and as a picture of them.
byId("prompt").onpaste = (event) => {
  if (!event.clipboardData.getData("text/plain")) take(event, event.clipboardData);
};
const pane = byId("composer").closest("main");
pane.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
pane.ondrop = (event) => take(event, event.dataTransfer);
