// The labelling loop. The next person shows at once; a vote counts as saved only when the server says so.

import { Refusal, call, picture } from "./api.js";
import { byId, drawScheme } from "./scheme.js";

const POLL_MS = 3000;
const NOT_SAVED = {
  taken: "Not saved: that person went to someone else while you were away.",
  already_voted: "Not saved: you had answered for that person in another window.",
};

let queue = []; // the items to show, the current one first
let history = []; // the items that can be undone, the latest last
let standing = null; // the server's latest `done` and `left`
let shown = null; // the item whose pictures are on screen
let poll = null;
let locked = false;
const outbox = []; // requests not yet confirmed, sent one at a time and in order
const pictures = new Map(); // an item's decoded views, or null while they load
const broken = new Set();

function setStatus(text, trouble = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("trouble", trouble);
}

function showMessage(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
  byId("views").hidden = Boolean(text);
}

function lockOut() {
  locked = true;
  const lost = outbox.some((request) => request.path !== "turn") ? " Your last answer was not saved." : "";
  outbox.length = 0;
  byId("instructions").close();
  byId("tools").hidden = byId("controls").hidden = true;
  showMessage(`This page opens only from a labeller's private link. Open the whole link, or ask for a new one.${lost}`);
}

function preload(item) {
  if (pictures.has(item)) return;
  pictures.set(item, null);
  Promise.all([picture(item, "crop", "The person to label"), picture(item, "context", "The box in its surroundings")])
    .then((views) => pictures.set(item, views))
    .catch((error) => {
      if (error.status === 401) return lockOut();
      broken.add(item);
      queue = queue.filter((other) => other !== item);
      send({ path: "turn", notice: `Skipped ${item}: its picture is missing or damaged.` });
    })
    .then(render);
}

function emptyMessage() {
  // "All done" sends people away, so it waits until the server has heard of every vote and every damaged picture.
  const untold = outbox.some((request) => request.path !== "turn" || request.notice);
  if (queue.length || untold || !standing) return "Loading…";
  if (standing.left > broken.size) return "The last few are with other labellers. Any that come free will show here.";
  return `All done. Your ${standing.done.toLocaleString("en")} answers are saved. Thank you!`;
}

function render() {
  if (locked) return;
  queue.forEach(preload);
  const wanted = new Set([...queue, ...history.slice(-5)]);
  for (const item of pictures.keys()) if (!wanted.has(item)) pictures.delete(item);

  const views = pictures.get(queue[0]);
  const current = views ? queue[0] : null;
  if (views && current !== shown) {
    byId("crop").replaceChildren(views[0]);
    byId("context").replaceChildren(views[1]);
  }
  shown = current;
  byId("views").dataset.item = shown ?? "";
  showMessage(shown ? "" : emptyMessage());
  for (const button of byId("answers").children) button.disabled = !shown;
  byId("undo").disabled = !history.length;
  if (standing) {
    const { done, left } = standing;
    byId("count").textContent = `${done.toLocaleString("en")} done, ${left.toLocaleString("en")} open to you`;
    byId("progress").value = done + left ? done / (done + left) : 1;
  }

  // Only an empty page asks again. One that shows a person stays quiet, so that its lease can run out.
  clearTimeout(poll);
  if (!queue.length && !outbox.length) poll = setTimeout(() => send({ path: "turn" }), POLL_MS);
}

/** Adopts the server's queue, corrected for what was answered or undone since the request was sent. */
function accept(turn) {
  standing = turn;
  const undone = outbox.filter((request) => request.path === "undo").map((request) => request.item);
  const answered = outbox.filter((request) => request.path === "vote").map((request) => request.item);
  const kept = queue.filter((item) => item === shown || turn.queue.includes(item) || undone.includes(item));
  const fresh = turn.queue.filter((item) => !kept.includes(item) && !answered.includes(item) && !broken.has(item));
  queue = [...kept, ...fresh];
  if (!undone.length && !answered.length) history = turn.history;
}

async function send(request) {
  if (outbox.push(request) > 1) return;
  while (outbox.length) {
    const { path, item, answer, confirmation, notice } = outbox[0];
    const trouble = path === "turn" ? "The server is not responding." : "Not saved yet: no response from the server.";
    let troubled = false;
    try {
      const turn = await call(path, { item, answer, skip: [...broken] }, () => {
        troubled = true;
        setStatus(`${trouble} Trying again…`, true);
      });
      outbox.shift();
      accept(turn);
      const problem = NOT_SAVED[turn.outcome] ?? notice;
      if (problem || confirmation || troubled) setStatus(problem ?? confirmation ?? "", Boolean(problem));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (error.status === 401) return lockOut();
      outbox.shift();
      setStatus("Not saved: the tasks have changed. Reload this page.", true);
    }
    render();
  }
}

function vote(answer) {
  if (!shown) return;
  const item = queue.shift();
  history.push(item);
  send({ path: "vote", item, answer: answer.value, confirmation: `Saved: ${answer.text}` });
  render();
}

function undo() {
  const item = history.pop();
  if (!item) return;
  queue.unshift(item);
  send({ path: "undo", item, confirmation: "Undone. Answer for this person again." });
  render();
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
    // A key that is held down would answer for people whom nobody has seen.
    if (event.repeat) return event.key === "Enter" && event.preventDefault();
    const key = keyOf(event);
    let action;
    if (instructions.open) action = ["enter", "?"].includes(key) && byId("start");
    else if (key === undoKey || key === "backspace") action = byId("undo");
    else if (!event.ctrlKey && !event.metaKey) action = key === "?" ? byId("help") : buttons.get(key);
    if (!action) return;
    event.preventDefault();
    action.click();
  });
}

async function start() {
  const session = await call("session", null, () => showMessage("The server is not responding. Trying again…"));
  listenToKeys(drawScheme(session.scheme, vote), session.undo_key);
  byId("who").textContent = session.synthetic ? `${session.name} · synthetic images` : session.name;
  byId("undo-key").textContent = session.undo_key.toUpperCase();
  byId("undo").addEventListener("click", undo);
  byId("help").addEventListener("click", () => byId("instructions").showModal());
  byId("tools").hidden = byId("controls").hidden = false;
  const firstTurn = send({ path: "turn" });
  render(); // No button may look ready before the server has said what there is to answer and to undo.
  await firstTurn;
  if (!locked && !standing.done && queue.length) byId("instructions").showModal();
}

addEventListener("hashchange", () => location.reload());
addEventListener("beforeunload", (event) => {
  if (outbox.some((request) => request.path !== "turn")) event.preventDefault();
});
start().catch((error) => {
  if (!(error instanceof Refusal)) throw error;
  lockOut();
});
