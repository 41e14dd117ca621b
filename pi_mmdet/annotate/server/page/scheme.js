// Draws a scheme's buttons and instructions. Its words are the user's, so they only ever become text nodes.

export const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function figures(answer) {
  if (!answer.colours) return [];
  const row = element("span");
  row.className = "figures";
  for (const colour of answer.colours) {
    const figure = byId("figure").content.firstElementChild.cloneNode(true);
    figure.setAttribute("fill", colour);
    row.append(figure);
  }
  return [row];
}

const title = (answer) => element("span", element("b", answer.text), " ", element("kbd", answer.key.toUpperCase()));

/** Fills the page from a scheme, and returns each answer's button by its key. `onAnswer` says whether it counted. */
export function drawScheme(scheme, onAnswer) {
  byId("question").textContent = byId("instructions-title").textContent = scheme.question;
  byId("steps").append(...scheme.instructions.map((step) => element("li", step)));
  for (const id of ["answers", "scale"]) byId(id).classList.toggle("fine", scheme.answers.length > 4);
  const buttons = new Map();
  for (const answer of scheme.answers) {
    const card = element("div", ...figures(answer), title(answer), element("p", answer.help ?? ""));
    card.classList.toggle("drawn", Boolean(answer.colours));
    byId("scale").append(card);

    const button = element("button", ...figures(answer), title(answer));
    button.title = answer.help ?? "";
    button.addEventListener("click", () => {
      if (!onAnswer(answer)) return;
      button.classList.add("chosen");
      setTimeout(() => button.classList.remove("chosen"), 80);
    });
    byId("answers").append(button);
    buttons.set(answer.key, button);
  }
  return buttons;
}
