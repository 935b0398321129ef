// The browser's half of the page. It keeps only the visitor's token and theme: it sends what they do to /page/act, and
// puts the regions that /page/look returns in their places. gr.HTML gives it `element`, `trigger` and `upload`.

const page = element.querySelector("#space");
const part = (selector) => page.querySelector(selector);
const box = part("#concept-box");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

const libraries = {};
const load = (library) =>
  (libraries[library] ??= new Promise((onload) => {
    document.head.append(Object.assign(document.createElement("script"), { src: `page/${library}.js`, onload }));
  }));

// A browser may refuse all storage, above all in a frame. What it would have kept then lasts until a reload.
function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(`space-${name}`, value);
    return localStorage.getItem(`space-${name}`);
  } catch {
    return null;
  }
}

// Talking to the server

let token = remembered("token") ?? "";
let view = { version: 0, shown: {}, busy: true };
let actedVersion = 0;
let unsent = 0;
let arrived;
let sending = new Promise((resolve) => (arrived = resolve));

async function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`page/${route}`, { method: "POST", headers, body: JSON.stringify({ token, ...body }) });
  if (!response.ok) throw response;
  return response;
}

function recognise(given) {
  if (given !== token) remembered("token", (token = given));
}

// Whether the last view already holds all that the visitor has done.
const caughtUp = () => !unsent && !timers.size && view.version >= actedVersion;

// Until then the controls and the browser's history are ahead of the server, and are left alone.
function showState() {
  page.dataset.busy = view.busy || !caughtUp();
  if (!caughtUp() || !view.place) return;
  showValuesInForce();
  notePlace();
}

function showTrouble(failure) {
  page.dataset.trouble = failure ? (failure.status === 401 ? "login" : "offline") : "";
}

// Actions go one at a time, in the order in which they were done. Resolves to whether this one was accepted.
function act(action, values = {}) {
  unsent++;
  showState();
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
      showState();
    }
  });
  return sending;
}

async function watchServer() {
  const morphing = load("htmx");
  for (let first = true; ; ) {
    try {
      const news = await (await post("look", { version: view.version, shown: view.shown })).json();
      await morphing;
      view = news;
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
    showState();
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

function draw(target, text) {
  const typed = edited?.value;
  window.htmx.swap({ target, text, swap: "innerMorph", sourceElement: target });
  if (edited && edited.value !== typed) edited.value = typed;
}

// A morph changes attributes, which a control ignores once it has been touched.
function showValuesInForce() {
  for (const control of page.querySelectorAll("input[data-act], select[data-act]")) {
    if (control === edited) continue;
    if (control.options) control.selectedIndex = Math.max(0, [...control.options].findIndex((one) => one.defaultSelected));
    else if (control.type === "checkbox") control.checked = control.defaultChecked;
    else if (control.value !== control.defaultValue) control.value = control.defaultValue;
  }
}

// Each lesson's screen and each panel is a step of the browser's history.
function notePlace() {
  const noted = history.state?.place;
  if (!noted) history.replaceState({ place: view.place }, "");
  else if (JSON.stringify(noted) !== JSON.stringify(view.place) && !document.hidden) history.pushState({ place: view.place }, "");
}
addEventListener("popstate", ({ state }) => state?.place && act("go", state.place));

const plotsInSight = new IntersectionObserver(async (entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    plotsInSight.unobserve(target);
    await load("plotly");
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
  showState();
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
  return act(control.dataset.act, values).then(() => {
    if (control === edited && control.value === values.value && !timers.has(control)) edited = null;
    showState();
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

// Where the GPU is metered, a slider counts only when it is let go.
const slidesLive = (control) => control.type === "range" && !view.metered;

page.addEventListener("input", ({ target }) => {
  if (target === box) soon(box, () => act("preview", { value: box.value }));
  if (!target.dataset.act) return;
  if (target.type === "text" || target.type === "range") edited = target;
  else actOn(target);
  if (slidesLive(target)) soon(target, () => actOn(target));
});

page.addEventListener("focusout", ({ target }) => target === edited && caughtUp() && (edited = null));

page.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    if (target.files.length) send(target.id.replaceAll("-", "_"), target.files[0]);
    target.value = "";
  } else if (target === edited && !slidesLive(target)) actOn(target);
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
part("#theme").onclick = () => remembered("theme", document.body.classList.toggle("dark") ? "dark" : "light");
if (remembered("theme")) document.body.classList.toggle("dark", remembered("theme") === "dark");
setInterval(vouch, 60_000);
watchServer();
act("arrive");
if (matchMedia("(pointer: fine)").matches) box.focus();
