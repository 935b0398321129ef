// Live mode: a camera or a video file, captioned by both models. It follows page.js, and uses that file's names.
// One frame is out at a time, and the next is taken only when that is answered, so nothing ever queues.

const FRAME_SIDE = 640;
const GLANCE_SIDE = 32; // of the small copy by which a change of scene is noticed
const NOISE = 18; // of 255: what a camera's flicker can do to a pixel of that copy
const MOVED = 0.01; // the share of its pixels that must change by more
const NO_CAMERA = `No camera could be opened. Browsers allow one only on https or localhost, and with your leave.
  You can play a video file instead.`;
const NO_VIDEO = "This browser cannot play that file. Try an MP4 or a WebM.";

const live = part("#live");
const player = live.querySelector("video");
const inLive = (selector) => live.querySelector(selector);

let watching = null; // aborted to end the loop over frames
let question = "";
let captioned = null; // the frame that the captions on screen are about

function canvasOf(width, height, source) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.imageSmoothingQuality = "high";
  if (source) pen.drawImage(source, 0, 0, width, height);
  return canvas;
}

function sayTrouble(text) {
  Object.assign(inLive("#live-trouble"), { textContent: text, hidden: !text });
}

// The source

function releaseCamera() {
  player.srcObject?.getTracks().forEach((track) => track.stop());
  player.srcObject = null;
}

function halt() {
  watching?.abort();
  player.pause();
  releaseCamera();
}

function forgetFile() {
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
}

// Plays the chosen file if there is one, and otherwise the camera.
async function goLive() {
  halt();
  const { signal } = (watching = new AbortController());
  live.hidden = false;
  sayTrouble("");
  try {
    if (!player.src) {
      const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
      if (signal.aborted) return stream.getTracks().forEach((track) => track.stop());
      stream.getVideoTracks()[0].onended = () => (halt(), sayTrouble(NO_CAMERA));
      player.srcObject = stream;
    }
    await player.play();
    if (!player.videoWidth) throw new Error("There is only sound.");
  } catch {
    return signal.aborted || sayTrouble(player.src ? NO_VIDEO : NO_CAMERA);
  }
  watchFrames(signal);
}

function stopLive() {
  halt();
  forgetFile();
  live.hidden = true;
  showGlow(null);
  showCaptions(null);
  if (document.fullscreenElement) document.exitFullscreen();
}

// Frames

function takeFrame(side = FRAME_SIDE) {
  const scale = Math.min(1, side / Math.max(player.videoWidth, player.videoHeight));
  const [width, height] = [player.videoWidth, player.videoHeight].map((length) => Math.max(16, Math.round(length * scale)));
  return canvasOf(width, height, player);
}

function glanceAt(picture) {
  return canvasOf(GLANCE_SIDE, GLANCE_SIDE, picture).getContext("2d").getImageData(0, 0, GLANCE_SIDE, GLANCE_SIDE).data;
}

function hasMoved(glance, earlier) {
  const changed = glance.filter((value, place) => Math.abs(value - earlier[place]) > NOISE).length;
  return changed > MOVED * glance.length;
}

async function watchFrames(signal) {
  let setup = {};
  let versionAsked;
  let answered = null; // the last frame that the server has dealt with
  let out = null; // the frame that it has now
  for (let number = 0; !signal.aborted; await Promise.race([pause(60), out?.done ?? pause(60)])) {
    if (view.place?.value) return stopLive(); // a lesson has taken the stage's place
    if (versionAsked !== view.version) {
      versionAsked = view.version;
      setup = await post("live/setup").then((reply) => reply.json(), () => setup);
      if (signal.aborted) return;
    }
    const wanted = { captions: [setup.captions, question].join(), glow: setup.glow };
    if (out && out.wanted.captions !== wanted.captions) out.stopper.abort();
    if (out || player.readyState < player.HAVE_CURRENT_DATA) continue;

    const picture = takeFrame();
    const glance = glanceAt(picture);
    const sameWishes = answered && JSON.stringify(wanted) === JSON.stringify(answered.wanted);
    if (sameWishes && !hasMoved(glance, answered.glance)) continue;

    const frame = (out = { picture, glance, wanted, number: ++number, taken: performance.now(), stopper: new AbortController() });
    frame.done = sendFrame(frame, AbortSignal.any([signal, frame.stopper.signal])).then((dealtWith) => {
      answered = dealtWith ? frame : null;
      out = null;
    });
  }
}

// Resolves to whether the server dealt with the frame. If it did not, the same scene is sent again.
async function sendFrame(frame, signal) {
  const jpeg = frame.picture.toDataURL("image/jpeg", 0.9).split(",")[1];
  try {
    const body = JSON.stringify({ token, jpeg, question });
    const response = await fetch("page/live/frame", { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
    if (!response.ok) throw response;
    for await (const news of linesOf(response)) {
      if (news.waiting) inLive("#live-status").textContent = `${news.waiting}…`;
      if (news.glow) {
        frame.glow = await drawnGlow(frame.picture, news.glow);
        signal.throwIfAborted();
        showGlow(frame.glow, news.glow.legend);
      }
      if (news.captions) showCaptions(Object.assign(frame, news));
      if (news.captions || news.problem) sayTrouble(news.problem ?? "");
      if (news.captions) return true;
    }
  } catch {
    // The page's own notice says when the server is away.
  }
  if (!signal.aborted) await pause(1000);
  return false;
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// Showing

// A clear sheet of the frame's size, with the patches on it.
async function drawnGlow({ width, height }, { mask, cropped }) {
  if (!mask) return null;
  const patches = Object.assign(new Image(), { src: mask });
  await patches.decode();
  const [across, down] = cropped ? Array(2).fill(Math.min(width, height)) : [width, height];
  const sheet = canvasOf(width, height);
  const pen = Object.assign(sheet.getContext("2d"), { imageSmoothingEnabled: false, globalAlpha: 0.5 });
  pen.drawImage(patches, (width - across) / 2, (height - down) / 2, across, down);
  return sheet;
}

function paint(canvas, ...layers) {
  Object.assign(canvas, { width: layers[0]?.width ?? 1, height: layers[0]?.height ?? 1 }); // which also clears it
  for (const layer of layers) if (layer) canvas.getContext("2d").drawImage(layer, 0, 0);
}

function showGlow(sheet, legend = "") {
  paint(inLive("#live-glow"), sheet);
  Object.assign(inLive(".legend"), { textContent: legend, hidden: !sheet });
}

const nothingErased = inLive(".erased .said").textContent;
const wordsOf = (pieces) => pieces.map(([piece]) => piece).join("");
const titleOf = (frame) => (frame?.without ? `Without ${frame.without}` : "Erased");

// A caption that ran into the limit on tokens gets an ellipsis.
const ending = (pieces) => (wordsOf(pieces).length > 40 && !/[.!?]$/.test(wordsOf(pieces)) ? "…" : "");

function showCaptions(frame) {
  captioned = frame;
  for (const side of ["original", "erased"]) {
    const pieces = frame?.captions[side] ?? [];
    const marked = pieces.map(([textContent, differs]) => Object.assign(document.createElement(differs ? "mark" : "span"), { textContent }));
    inLive(`.${side} .said`).replaceChildren(...marked, ending(pieces));
  }
  if (!frame?.without) inLive(".erased .said").textContent = nothingErased;
  inLive(".erased").classList.toggle("vacant", !frame?.without);
  inLive(".erased h3 span").textContent = titleOf(frame);
  paint(inLive("#live-shot"), frame?.picture, frame?.glow);
  inLive("#live-shot").hidden = inLive("#live-save").disabled = !frame;
  const seconds = frame && ((performance.now() - frame.taken) / 1000).toFixed(1);
  inLive("#live-number").textContent = frame?.question ?? "";
  inLive("#live-status").textContent = frame ? `Frame ${frame.number}, answered in ${seconds} s` : "";
}

// The picture to share

function wrapped(pen, text, width) {
  const lines = [""];
  for (const word of text.split(/\s+/)) {
    const longer = `${lines.at(-1)} ${word}`.trim();
    if (lines.at(-1) && pen.measureText(longer).width > width) lines.push(word);
    else lines[lines.length - 1] = longer;
  }
  return lines;
}

function pictureToShare(frame) {
  const sheet = canvasOf(1280, 720);
  const pen = sheet.getContext("2d");
  const style = getComputedStyle(page);
  const fill = (colour, ...box) => Object.assign(pen, { fillStyle: style.getPropertyValue(colour) }).fillRect(...box);
  function write(text, colour, font, top, mostLines) {
    Object.assign(pen, { fillStyle: style.getPropertyValue(colour), font: `${font} ${style.fontFamily}` });
    const lines = wrapped(pen, text, 480);
    if (lines.splice(mostLines).length) lines.push(`${lines.pop()}…`);
    lines.forEach((line, row) => pen.fillText(line, 750, top + 42 * row, 490));
  }

  fill("--ground", 0, 0, 1280, 720);
  const scale = 680 / Math.max(frame.picture.width, frame.picture.height);
  const [width, height] = [frame.picture.width * scale, frame.picture.height * scale];
  for (const layer of [frame.picture, frame.glow]) if (layer) pen.drawImage(layer, 360 - width / 2, 360 - height / 2, width, height);

  const said = (side) => wordsOf(frame.captions[side]) + ending(frame.captions[side]);
  write(frame.question, "--ink", "22px", 56, 1);
  fill("--blue-wash", 720, 84, 540, 280);
  write("Original", "--blue", "bold 26px", 130, 1);
  write(said("original"), "--ink", "32px", 190, 4);
  fill("--orange-wash", 720, 380, 540, 280);
  write(titleOf(frame), "--orange-ink", "bold 26px", 426, 1);
  write(frame.without ? said("erased") : "Nothing is erased.", "--ink", "32px", 486, 4);
  write("SPACE demo", "--quiet", "bold 18px", 696, 1);
  return sheet;
}

// Controls

part("#start-live").onclick = async () => {
  if (view.place?.value) await act("lesson", { value: 0 });
  while (!caughtUp()) await pause(20);
  forgetFile();
  goLive();
  part("#stage").scrollIntoView({ block: "start" });
  if (matchMedia("(pointer: fine)").matches) box.focus();
};
inLive("#live-stop").onclick = stopLive;
inLive("#live-choose").onclick = () => inLive("#live-file").click();
inLive("#live-full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : page.requestFullscreen());
inLive("#live-full").hidden = !document.fullscreenEnabled;

// These two keep their events from page.js, which would take them for the stage's own.
inLive("#live-file").onchange = (event) => {
  event.stopPropagation();
  const [file] = event.target.files;
  if (!file) return;
  halt();
  forgetFile();
  player.src = URL.createObjectURL(file);
  event.target.value = "";
  goLive();
};
inLive("#live-question").onsubmit = (event) => {
  event.preventDefault();
  event.stopPropagation();
  question = event.target.querySelector("input").value;
};

inLive("#live-freeze").onclick = () => {
  if (!player.videoWidth) return;
  takeFrame(1024).toBlob((shot) => send("upload_photo", new File([shot], "frame.jpg")), "image/jpeg", 0.92);
  stopLive();
};
inLive("#live-save").onclick = () => {
  const href = pictureToShare(captioned).toDataURL("image/png");
  Object.assign(document.createElement("a"), { href, download: "space-live.png" }).click();
};

// Whatever brings a photo to the stage ends live mode, which would hide it.
page.addEventListener("click", ({ target }) => target.closest("[data-act=show_me]") && stopLive());

document.addEventListener("visibilitychange", () => live.hidden || (document.hidden ? halt() : goLive()));
