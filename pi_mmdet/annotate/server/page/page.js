// The labelling loop. The next person shows at once; a vote counts as saved only when the server says so.

import { Refusal, call, picture } from "./api.js";
import { Outbox, counted } from "./outbox.js";
import { Pause } from "./pause.js";
import { byId, drawScheme } from "./scheme.js";
import { Viewer } from "./viewer.js";

const POLL_MS = 3000;
const HINT_MS = 1500;
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 1 / 2 };
const PAN_KEYS = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] };

let queue = []; // the items to show, the current one first
let history = []; // the items that this window answered, saved or not, after those of earlier visits
let standing = null; // the server's latest `done` and `left`
let shown = null; // the item whose pictures are on screen
let poll = null;
let hint = null;
let locked = false;
const pictures = new Map(); // an item's decoded views, or null while they load
const broken = new Set();
const viewers = [new Viewer(byId("crop")), new Viewer(byId("context"))];
const outbox = new Outbox({ skip: () => [...broken], onTurn: accept, onChange: render, onLockOut: lockOut });
const answerPause = new Pause(renderAnswers);
// Undo has its own pause, because a slip must be undoable at once.
const undoPause = new Pause();

function showMessage(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
  byId("views").hidden = Boolean(text);
}

function lockOut(lost = "") {
  locked = true;
  clearTimeout(poll);
  byId("instructions").close();
  byId("tools").hidden = byId("controls").hidden = true;
  const reason = standing
    ? "Your private link no longer works. Ask for a new one."
    : "This page opens only from a labeller's private link. Open the whole link, or ask for a new one.";
  showMessage(`${reason} ${lost}`.trim());
}

function preload(item) {
  if (pictures.has(item)) return;
  pictures.set(item, null);
  Promise.all([picture(item, "crop", "The person to label"), picture(item, "context", "The box in its surroundings")])
    .then((views) => pictures.set(item, views))
    .catch((error) => {
      // The outbox locks the page, once it knows which of its answers got through.
      if (error.status === 401) return void (locked || outbox.send({ path: "turn" }));
      broken.add(item);
      queue = queue.filter((other) => other !== item);
      outbox.send({ path: "turn", notice: `Skipped ${item}: its picture is missing or damaged.` });
    })
    .then(render);
}

function emptyMessage() {
  // "All done" sends people away, so it waits until the server has heard of every vote and every damaged picture.
  const untold = outbox.unsaved || outbox.requests.some((request) => request.notice);
  if (queue.length || untold || !standing) return "Loading…";
  if (standing.left > broken.size) return "The last few are with other labellers. Any that come free will show here.";
  if (!standing.done) return "All done. There is nobody left to label. Thank you!";
  return `All done. Your ${counted(standing.done, "answer")} ${standing.done === 1 ? "is" : "are"} saved. Thank you!`;
}

function renderAnswers() {
  const ready = Boolean(shown) && answerPause.over;
  byId("views").dataset.item = ready ? shown : "";
  for (const button of byId("answers").children) {
    button.disabled = !shown;
    // Not `disabled`, which would take the focus from someone who moves by Tab.
    button.ariaDisabled = !ready;
  }
}

function render() {
  if (locked) return;
  queue.forEach(preload);
  const wanted = new Set([...queue, ...history.slice(-5)]);
  for (const item of pictures.keys()) if (!wanted.has(item)) pictures.delete(item);

  const views = pictures.get(queue[0]);
  const current = views ? queue[0] : null;
  if (views && current !== shown) {
    viewers.forEach((viewer, index) => viewer.show(views[index]));
    answerPause.start();
  }
  shown = current;
  showMessage(shown ? "" : emptyMessage());
  renderAnswers();
  const { text, trouble } = outbox.status;
  if (byId("status").textContent !== text) byId("status").textContent = text;
  byId("status").classList.toggle("trouble", trouble);
  byId("zoom").disabled = !shown;
  byId("undo").disabled = !history.length;
  if (standing) {
    const { done, left } = standing;
    byId("count").textContent = `${done.toLocaleString("en")} done, ${left.toLocaleString("en")} open to you`;
    byId("progress").value = done + left ? done / (done + left) : 1;
  }

  // Only an empty page asks again. One that shows a person stays quiet, so that its lease can run out.
  clearTimeout(poll);
  if (!queue.length && !outbox.requests.length) poll = setTimeout(() => outbox.send({ path: "turn" }), POLL_MS);
}

/** Adopts the server's queue, corrected for what was answered or undone since the request was sent. */
function accept(turn, request) {
  if (request.outcome === "nothing_to_undo") queue = queue.filter((item) => item !== request.item);
  // Later replies would lack this window's refused answers and hold another window's, and Undo would miss.
  if (!standing) history = turn.history;
  standing = turn;
  const [undone, answered] = [outbox.items("undo"), outbox.items("vote")];
  const kept = queue.filter((item) => item === shown || turn.queue.includes(item) || undone.includes(item));
  const fresh = turn.queue.filter((item) => !kept.includes(item) && !answered.includes(item) && !broken.has(item));
  queue = [...kept, ...fresh];
}

/** Whether the press that is being handled counts. If not, the labeller is told. */
function counts(pause) {
  const allowed = pause.allowsClick();
  byId("hint").hidden = allowed;
  clearTimeout(hint);
  hint = setTimeout(() => (byId("hint").hidden = true), HINT_MS);
  return allowed;
}

function vote(answer) {
  if (!shown || !counts(answerPause)) return false;
  const item = queue.shift();
  history = [...history.filter((other) => other !== item), item];
  outbox.send({ path: "vote", item, answer: answer.value, confirmation: `Saved: ${answer.text}` });
  render();
  return true;
}

function undo() {
  if (!history.length || !counts(undoPause)) return;
  const item = history.pop();
  queue.unshift(item);
  undoPause.start();
  outbox.send({ path: "undo", item, confirmation: "Undone. Answer for this person again." });
  render();
}

/** The pictures were covered, so the next press may be the second half of the one that uncovered them. */
function lookAgain() {
  answerPause.start();
  undoPause.start();
}

function zoomOrPan({ key }) {
  for (const viewer of viewers) {
    if (key in ZOOM_KEYS) viewer.zoomTo(viewer.zoom * ZOOM_KEYS[key]);
    else viewer.pan(...PAN_KEYS[key]);
  }
}

/** The key's letter or digit. On a non-Latin keyboard layout, the one at the same position on a US keyboard. */
function keyOf(event) {
  const key = event.key.toLowerCase();
  return /^[a-z0-9?]$/.test(key) ? key : (event.code.match(/^(?:Key|Digit)(.)$/)?.[1].toLowerCase() ?? key);
}

function listenToKeys(buttons, undoKey) {
  const instructions = byId("instructions");
  document.addEventListener("keydown", (event) => {
    if (locked || event.altKey) return;
    const plain = !event.ctrlKey && !event.metaKey;
    if (plain && !instructions.open && (event.key in ZOOM_KEYS || event.key in PAN_KEYS)) return zoomOrPan(event);
    // A key that is held down would answer for people whom nobody has seen.
    if (event.repeat) return ["Enter", " "].includes(event.key) && event.preventDefault();
    const key = keyOf(event);
    let action;
    if (instructions.open) action = ["enter", "?"].includes(key) && byId("start");
    else if (key === undoKey || key === "backspace") action = byId("undo");
    else if (plain) action = key === "?" ? byId("help") : buttons.get(key);
    if (!action) return;
    event.preventDefault();
    action.click();
  });
}

function listenToButtons() {
  byId("undo").addEventListener("click", undo);
  byId("help").addEventListener("click", () => byId("instructions").showModal());
  byId("zoom").addEventListener("click", () => {
    const zoom = viewers[0].zoom < 4 ? 2 * viewers[0].zoom : 1;
    for (const viewer of viewers) viewer.zoomTo(zoom);
  });
  // Space or Enter would press a focused button for the next person, so only Tab may leave the focus on one.
  addEventListener("pointerdown", () => document.activeElement?.closest("button")?.blur(), true);
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault(), true);
  // The `close` event comes a moment after the pictures are uncovered, and these two come before.
  for (const type of ["submit", "cancel"]) byId("instructions").addEventListener(type, lookAgain);
  document.addEventListener("visibilitychange", lookAgain);
}

async function start() {
  const session = await call("session", null, () => showMessage("The server is not responding. Trying again…"));
  listenToKeys(drawScheme(session.scheme, vote), session.undo_key);
  byId("who").textContent = session.synthetic ? `${session.name} · synthetic images` : session.name;
  byId("undo-key").textContent = session.undo_key.toUpperCase();
  listenToButtons();
  undoPause.end();
  byId("tools").hidden = byId("controls").hidden = false;
  const firstTurn = outbox.send({ path: "turn" });
  render(); // No button may look ready before the server has said what there is to answer and to undo.
  await firstTurn;
  if (!locked && !standing?.done && queue.length) byId("instructions").showModal();
}

addEventListener("hashchange", () => location.reload());
addEventListener("beforeunload", (event) => {
  if (outbox.unsaved) event.preventDefault();
});
start().catch((error) => {
  if (!(error instanceof Refusal)) throw error;
  lockOut();
});
