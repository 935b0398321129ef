// The lessons' toys, whose frames are in templates/toys.html. They live in two dimensions and in the browser alone.
// A toy is a function from its controls' values to a drawing, and to a text for each place marked `data-shows`.

// Vectors are [x, y], and a matrix is a list of its rows.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1];
const times = (factor, a) => [factor * a[0], factor * a[1]];
const plus = (a, b) => [a[0] + b[0], a[1] + b[1]];
const minus = (a, b) => plus(a, times(-1, b));
const heading = (angle) => [Math.cos(angle), Math.sin(angle)];
const mean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;
const energy = (points, direction) => mean(points.map((point) => dot(point, direction) ** 2));

// The eigenvectors of Σ = mean(x xᵀ), the one with the larger eigenvalue first.
function axesOf(points) {
  const entry = (row, column) => mean(points.map((point) => point[row] * point[column]));
  const angle = Math.atan2(2 * entry(0, 1), entry(0, 0) - entry(1, 1)) / 2;
  return [heading(angle), heading(angle + Math.PI / 2)];
}

// Points that fill an ellipse evenly, as a sunflower's seeds do.
function cloud(count, longAxis, shortAxis) {
  const goldenAngle = Math.PI * (3 - Math.sqrt(5));
  return Array.from({ length: count }, (_, seed) => {
    const [along, across] = times(Math.sqrt((seed + 0.5) / count), heading(seed * goldenAngle));
    return plus(times(along, longAxis), times(across, shortAxis));
  });
}

// Drawing, in a plane that reaches 5 to each side and 3.6 up and down

const UNIT = 50;
const ORIGIN = [0, 0];
const onScreen = ([x, y]) => [UNIT * x, -UNIT * y];
const path = (points, kind) => `<path class="${kind}" d="M${points.map(onScreen).join("L")}"/>`;
const axis = (direction, kind) => path([times(-7, direction), times(7, direction)], kind);

function disc(point, radius, kind) {
  const [x, y] = onScreen(point);
  return `<circle class="${kind}" cx="${x}" cy="${y}" r="${radius}"/>`;
}

function words(point, text, kind = "") {
  const [x, y] = onScreen(point);
  return `<text class="${kind}" x="${x}" y="${y}">${text}</text>`;
}

function arrow(tip, kind) {
  const angle = Math.atan2(tip[1], tip[0]);
  const barb = (turn) => minus(tip, times(Math.min(0.25, Math.hypot(...tip)), heading(angle + turn)));
  return path([ORIGIN, tip, barb(0.45), tip, barb(-0.45)], `arrow ${kind}`);
}

// The toys

const RETAINED = cloud(40, times(4.4, heading(0.3)), times(0.6, heading(0.3 + Math.PI / 2)));
const FIRST_KEY = [1.7, 2.1];

function nullSpaceToy({ epsilon: exponent, key = FIRST_KEY }) {
  const epsilon = 10 ** exponent;
  const concept = [0.2, 2.9];
  const axes = axesOf(RETAINED);
  const isProtected = (direction) => energy(RETAINED, direction) > epsilon;
  const protectedAxes = axes.filter(isProtected);
  const projected = protectedAxes.reduce((rest, direction) => minus(rest, times(dot(rest, direction), direction)), key);
  const ring = (point, reader, kind) => disc(point, 2.8 * Math.abs(dot(point, reader)), `ring ${kind}`);
  const nameOf = (direction) => (isProtected(direction) ? "protected" : "null space");
  const eigenvalues = axes.map((direction) => energy(RETAINED, direction).toFixed(2)).join(" and ");
  const regimes = ["Nothing is protected, so P changes nothing.", "The long axis is protected.", "Both axes are protected, so no key is left."];
  return {
    handle: key,
    drawing: [
      ...axes.map((direction) => axis(direction, isProtected(direction) ? "guide" : "guide projected")),
      ...[...RETAINED, concept].flatMap((point) => [ring(point, key, "dragged"), ring(point, projected, "projected")]),
      ...RETAINED.map((point) => disc(point, 3.5, "original")),
      words([3.9, -0.3], nameOf(axes[0])),
      words([2, -3.1], nameOf(axes[1])),
      words(concept, "★", "star"),
      path([key, projected], "guide"),
      arrow(key, "dragged"),
      arrow(projected, "projected"),
      words(plus(key, [0.8, 0.3]), "key", "dragged"),
    ],
    shows: {
      epsilon: epsilon.toFixed(2),
      regime: `The eigenvalues are ${eigenvalues}. ${regimes[protectedAxes.length]}`,
      retainedDragged: energy(RETAINED, key).toFixed(2),
      retainedProjected: energy(RETAINED, projected).toFixed(2),
      conceptDragged: energy([concept], key).toFixed(2),
      conceptProjected: energy([concept], projected).toFixed(2),
    },
  };
}

function taskToy({ chance }) {
  const crossEntropy = (percent) => Math.log(100 / percent);
  const place = (percent, loss) => [-4 + 0.085 * percent, -2.5 + 1.15 * loss];
  const onCurve = (percent) => place(percent, crossEntropy(percent));
  return {
    drawing: [
      path([place(0, 5), place(0, 0), place(100, 0)], "guide"),
      ...[0, 25, 50, 75, 100].map((percent) => words(place(percent, -0.3), `${percent}%`)),
      ...[0, 1, 2, 3, 4].map((loss) => words(place(-5, loss), loss)),
      words(place(50, -0.7), "the chance of the label"),
      words(place(12, 4.9), "L_task"),
      path(Array.from({ length: 100 }, (_, percent) => onCurve(percent + 1)), "arrow original"),
      path([place(chance, 0), onCurve(chance), place(0, crossEntropy(chance))], "guide dragged"),
      disc(onCurve(chance), 9, "dragged"),
    ],
    shows: { chance: `${chance}%`, loss: crossEntropy(chance).toFixed(2) },
  };
}

// Real gradient descent on a 2 × 2 edit, which starts at zero.
function orthToy({ step, weight }) {
  const name = [1, 0];
  const anchors = [[3.2, 2.6], [2.4, 1.3], [2.9, -1.7], [2.2, -2.9]];
  const concept = [4, 0.9];
  const rate = 0.002;
  let edit = [[0, 0], [0, 0]];
  const change = (point) => edit.map((row) => dot(row, point));
  const edited = (point) => plus(point, change(point));
  for (let done = 0; done < step; done++) {
    const pulls = anchors.map((anchor) => plus(change(anchor), times(weight * dot(edited(anchor), name), name)));
    const slope = (row, column) => 2 * mean(anchors.map((anchor, place) => pulls[place][row] * anchor[column]));
    edit = edit.map((entries, row) => entries.map((entry, column) => entry - rate * slope(row, column)));
  }
  const [conceptAlong, conceptAcross] = edited(concept);
  return {
    drawing: [
      axis([0, 1], "guide"),
      words([-1.5, 3.1], "orthogonal"),
      arrow(times(4.8, name), "name"),
      words([4.2, -0.45], "the name"),
      ...anchors.flatMap((anchor) => [arrow(anchor, "original faint"), arrow(edited(anchor), "dragged")]),
      path([ORIGIN, edited(concept)], "guide"),
      words(concept, "★", "star faint"),
      words(edited(concept), "★", "star"),
    ],
    shows: {
      step,
      weight,
      orth: energy(anchors.map(edited), name).toFixed(2),
      task: mean(anchors.map((anchor) => dot(change(anchor), change(anchor)))).toFixed(2),
      angle: `${Math.round((Math.atan2(conceptAcross, conceptAlong) * 180) / Math.PI)}°`,
    },
  };
}

function isoToy({ squash }) {
  const height = 2.9 * (1 - squash / 100);
  const points = cloud(120, [2.9, 0], [0, height]);
  const eigenvalues = axesOf(points).map((direction) => energy(points, direction));
  const shares = eigenvalues.map((value) => value / (eigenvalues[0] + eigenvalues[1]));
  const surprise = (share) => (share > 1e-9 ? share * Math.log(1 / share) : 0);
  const aside = (point) => plus(point, [-1.6, 0]);
  const bar = (share, place) => path([[2.9 + place * 1.2, -2.5], [2.9 + place * 1.2, -2.5 + 5 * share]], "bar original");
  return {
    drawing: [
      ...points.map((point) => disc(aside(point), 3.5, "original")),
      disc(aside([1, 0.8 * height]), 10, "dragged"),
      disc(aside([1, -0.8 * height]), 10, "ring projected"),
      ...shares.map(bar),
      words([3.5, -3], "spectrum"),
    ],
    shows: {
      squash: `${squash}%`,
      spectrum: shares.map((share) => `${Math.round(100 * share)}%`).join(", "),
      loss: ((shares[0] - 0.5) ** 2 + (shares[1] - 0.5) ** 2).toFixed(2),
      entropy: (surprise(shares[0]) + surprise(shares[1])).toFixed(2),
    },
  };
}

const TOYS = { nullSpace: nullSpaceToy, task: taskToy, orth: orthToy, iso: isoToy };

// Playing with one

const NUDGES = { ArrowLeft: [-0.2, 0], ArrowRight: [0.2, 0], ArrowUp: [0, 0.2], ArrowDown: [0, -0.2] };

function startToy(frame) {
  const plane = frame.querySelector("svg");
  const handle = frame.querySelector(".handle");
  let key;

  function redrawToy() {
    const sliders = [...frame.querySelectorAll("input")];
    const values = Object.fromEntries(sliders.map((slider) => [slider.name, slider.valueAsNumber]));
    const { drawing, shows, handle: tip } = TOYS[frame.dataset.toy]({ ...values, key });
    frame.querySelector(".drawing").innerHTML = drawing.join("");
    for (const place of frame.querySelectorAll("[data-shows]")) place.textContent = shows[place.dataset.shows];
    for (const slider of sliders) slider.ariaValueText = shows[slider.name];
    key = tip;
    handle?.setAttribute("transform", `translate(${onScreen(key)})`);
  }

  function moveKey([x, y]) {
    const within = (value, limit) => Math.max(-limit, Math.min(limit, value));
    key = [within(x, 4.6), within(y, 3.2)];
    redrawToy();
  }

  function follow({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(plane.getScreenCTM().inverse());
    moveKey([x / UNIT, -y / UNIT]);
  }

  frame.oninput = redrawToy;
  redrawToy();
  if (!handle) return;
  plane.onpointerdown = (event) => {
    plane.setPointerCapture(event.pointerId);
    follow(event);
  };
  plane.onpointermove = (event) => plane.hasPointerCapture(event.pointerId) && follow(event);
  handle.onkeydown = (event) => {
    if (!(event.key in NUDGES)) return;
    event.preventDefault();
    moveKey(plus(key, NUDGES[event.key]));
  };
}

const startToys = (root) => root.querySelectorAll("[data-toy]:has(.drawing:empty)").forEach(startToy);
