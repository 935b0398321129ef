// The browser's half of the page. It keeps no state but the visitor's token: it sends what they do to /page/act, and
// puts the regions that /page/look returns in their places. gr.HTML gives it `element`, `trigger` and `upload`.

const page = element.querySelector("#space");
const part = (selector) => page.querySelector(selector);
const box = part("#concept-box");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// Talking to the server

let token = localStorage.getItem("space-token") ?? "";
let view = { version: 0, shown: {}, busy: true };
let actedVersion = 0;
let unsent = 0;
let redraw = false;
let arrived;
let sending = new Promise((resolve) => (arrived = resolve));

async function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`page/${route}`, { method: "POST", headers, body: JSON.stringify({ token, ...body }) });
  if (!response.ok) throw response;
  return response;
}

function recognise(given) {
  if (given !== token) localStorage.setItem("space-token", (token = given));
}

function showBusy() {
  page.dataset.busy = view.busy || unsent > 0 || timers.size > 0 || view.version < actedVersion;
}

function showTrouble(failure) {
  page.dataset.trouble = failure ? (failure.status === 401 ? "login" : "offline") : "";
}

// Actions go one at a time, in the order in which they were done. Resolves to whether this one was accepted.
function act(action, values = {}) {
  unsent++;
  showBusy();
  sending = sending.then(async () => {
    try {
      const reply = await (await post("act", { action, arguments: values })).json();
      recognise(reply.token);
      actedVersion = reply.version;
      return !reply.refused;
    } catch (failure) {
      showTrouble(failure);
      return false;
    } finally {
      unsent--;
      showBusy();
    }
  });
  return sending;
}

async function watchServer() {
  for (let first = true; ; ) {
    try {
      const known = redraw ? { version: 0, shown: {} } : { version: view.version, shown: view.shown };
      redraw = false;
      view = await (await post("look", known)).json();
    } catch (failure) {
      showTrouble(failure);
      await pause(1000);
      continue;
    }
    recognise(view.token);
    showTrouble(null);
    for (const [name, html] of Object.entries(view.regions)) draw(part(`[data-region=${name}]`), html);
    watchPlots();
    startToys(page);
    showBusy();
    if (first) vouch();
    first = false;
    arrived();
  }
}

// ZeroGPU knows a visitor by a header that only Gradio's own events carry, and that soon expires.
function vouch() {
  if (view.metered && !page.dataset.trouble) trigger("vouch", { token });
}

// Drawing: change only what differs, so that focus, scrolling, open details and a slider being dragged all survive.

function draw(region, html) {
  const wanted = document.createElement("template");
  wanted.innerHTML = html;
  matchChildren(region, wanted.content);
}

function matchChildren(parent, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, place) => {
    const present = parent.childNodes[place];
    if (!present) parent.append(child);
    else if (present.nodeName !== child.nodeName) present.replaceWith(child);
    else if (child.nodeType === Node.ELEMENT_NODE) matchElement(present, child);
    else if (present.data !== child.data) present.data = child.data;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

// A plot or a toy is filled in by the browser, so it stays as it is until the server wants another.
const drawnHere = ({ dataset }) => dataset.figure ?? dataset.toy;

function matchElement(present, wanted) {
  if (drawnHere(present) || drawnHere(wanted)) {
    if (drawnHere(present) !== drawnHere(wanted)) present.replaceWith(wanted);
    return;
  }
  const value = wanted.value;
  for (const { name } of [...present.attributes]) {
    if (!wanted.hasAttribute(name) && name !== "open") present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  matchChildren(present, wanted);
  if (present.matches("input[data-act], select") && present !== edited) Object.assign(present, { value, checked: wanted.checked });
}

let plotly;
const plotsInSight = new IntersectionObserver(async (entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    plotsInSight.unobserve(target);
    plotly ??= new Promise((onload) => {
      document.head.append(Object.assign(document.createElement("script"), { src: "page/plotly.js", onload }));
    });
    await plotly;
    const { data, layout } = JSON.parse(target.dataset.figure);
    window.Plotly.react(target, data, layout, { responsive: true, displayModeBar: false });
  }
});
const watchPlots = () => page.querySelectorAll("[data-figure]:empty").forEach((plot) => plotsInSight.observe(plot));

// Controls

const timers = new Map();
let edited = null; // the control that holds something newer than the server has

function soon(control, send) {
  cancel(control);
  timers.set(control, setTimeout(() => (cancel(control), send()), 120));
  showBusy();
}

function cancel(control) {
  clearTimeout(timers.get(control));
  timers.delete(control);
}

function actOn(control) {
  const values = {};
  if (control.name) values.name = control.name;
  if (control.type === "checkbox" && !control.hasAttribute("value")) values.value = control.checked;
  else if (control.hasAttribute("value") || !control.matches("button")) values.value = control.value;
  return act(control.dataset.act, values).then((accepted) => {
    if (control === edited && !unsent && !timers.size) edited = null;
    if (!accepted) redraw = true; // so that the control shows the value that is in force
  });
}

function typeConcepts(text) {
  box.value = text;
  cancel(box);
  act("preview", { value: text });
}

page.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const { act: action, type, download, choose, reveal } = button.dataset;
  const acted = action && actOn(button);
  if (type !== undefined) typeConcepts(type);
  if (type || action === "clear") box.focus();
  if (download) save(button.value, download);
  if (choose) part(`#${choose}`).click();
  if (reveal) {
    await acted;
    while (view.version < actedVersion) await pause(20);
    part(`#${reveal}`).scrollIntoView({ block: "start" });
  }
});

page.addEventListener("input", ({ target }) => {
  if (target === box) soon(box, () => act("preview", { value: box.value }));
  if (target.dataset.act) edited = target;
  if (target.type === "range" && target.dataset.act) soon(target, () => actOn(target));
});

page.addEventListener("focusout", () => !unsent && !timers.size && (edited = null));

page.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    if (target.files.length) send(target.id.replaceAll("-", "_"), target.files[0]);
    target.value = "";
  } else if (target.dataset.act && target.type !== "range") actOn(target);
});

// A box is emptied at once, so that typing can go on, and gets its text back if the server refuses it.
page.addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = event.target.querySelector("input");
  const value = input.value;
  cancel(input);
  input.value = "";
  if (!(await act(event.target.dataset.submit, { value })) && !input.value) input.value = value;
});

// A text box would join the lines of a pasted list into one name.
box.addEventListener("paste", (event) => {
  const lines = event.clipboardData.getData("text").trim().split(/\s*[\r\n]+\s*/);
  if (lines.length < 2) return;
  event.preventDefault();
  box.setRangeText(lines.join("; "), box.selectionStart, box.selectionEnd, "end");
  typeConcepts(box.value);
});

// Files

async function send(action, file) {
  const tooLarge = file.size > page.dataset.megabytes * 1e6;
  page.dataset.upload = tooLarge ? "too-large" : "under-way";
  if (tooLarge) return;
  try {
    const { path } = await upload(file);
    await act(action, { value: path });
    page.dataset.upload = "";
  } catch {
    page.dataset.upload = "failed";
  }
}

async function save(run, kind) {
  const response = await post("download", { run, kind }).catch(showTrouble);
  if (response?.status !== 200) return;
  const href = URL.createObjectURL(await response.blob());
  const download = decodeURIComponent(response.headers.get("X-File-Name"));
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

document.addEventListener("paste", ({ clipboardData: { files, types } }) => {
  if (files.length && !types.includes("text/plain")) send("upload_photo", files[0]);
});
page.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
page.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  send("upload_photo", event.dataTransfer.files[0]);
});
part("#forget-upload").onclick = () => (page.dataset.upload = "");

const camera = part("#camera");
const video = camera.querySelector("video");
part("#open-camera").onclick = async () => {
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    camera.showModal();
  } catch {
    page.dataset.upload = "no-camera";
  }
};
part("#take-photo").onclick = () => {
  const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  canvas.toBlob((shot) => shot && send("upload_photo", new File([shot], "camera.jpg")), "image/jpeg", 0.92);
  camera.close();
};
part("#close-camera").onclick = () => camera.close();
camera.onclose = () => video.srcObject.getTracks().forEach((track) => track.stop());

part("#log-in").onclick = () => location.reload();
part("#theme").onclick = () => document.body.classList.toggle("dark");
setInterval(vouch, 60_000);
watchServer();
act("arrive");
if (matchMedia("(pointer: fine)").matches) box.focus();
