"use strict";

// A picture lists, for each filter, the indices of the options that match it. Option 0 is "All".
for (const gallery of document.querySelectorAll(".gallery")) {
  const filters = [...gallery.querySelectorAll("select")];
  const pictures = [...gallery.querySelectorAll(".pictures figure")];
  const cases = JSON.parse(gallery.dataset.cases);
  const chosen = () => filters.map((filter) => filter.selectedIndex);
  const passes = (picture, filter) =>
    filter.selectedIndex === 0 ||
    picture.dataset[filter.name.toLowerCase()].split(" ").includes(String(filter.selectedIndex));

  // The cases behind each option of one filter, given the others. Slices overlap, so their "All" has rows of its own.
  const totals = (at) => {
    const sums = [...filters[at].options].map(() => 0);
    const sumsToAll = filters.map((filter) => filter.name !== "Slice");
    const wanted = chosen();
    for (const row of cases) {
      if (!wanted.every((index, by) => by === at || row[by] === index || (index === 0 && sumsToAll[by]))) continue;
      sums[row[at]] += row.at(-1);
      if (sumsToAll[at] && row[at] !== 0) sums[0] += row.at(-1);
    }
    return sums;
  };
  const apply = () => {
    for (const picture of pictures) picture.hidden = !filters.every((filter) => passes(picture, filter));
    const counts = filters.map((_, at) => totals(at));
    filters.forEach((filter, at) => {
      for (const option of filter.options) {
        option.textContent = `${option.dataset.label} (${counts[at][option.index].toLocaleString("en")})`;
      }
    });
    const shown = pictures.filter((picture) => !picture.hidden).length;
    const total = counts[0][filters[0].selectedIndex];
    const advice = total && !shown ? " A larger --gallery would show some." : "";
    gallery.querySelector("output").textContent = total
      ? `Pictures of ${shown} of the ${total.toLocaleString("en")} such cases.${advice}`
      : "There is no such case.";
  };

  // Each link within the page makes a new entry in the history, and Back must find the filters in any of them.
  const remember = () => history.replaceState({ filters: chosen() }, "");
  history.state?.filters?.forEach((index, at) => {
    if (index < filters[at].length) filters[at].selectedIndex = index;
  });
  gallery.addEventListener("change", apply);
  gallery.addEventListener("change", remember);
  addEventListener("hashchange", remember);
  gallery.querySelector(".filters").hidden = false;
  apply();

  const dialog = gallery.querySelector("dialog");
  dialog.addEventListener("click", (event) => event.target.closest("figcaption") || dialog.close());
  for (const picture of pictures) {
    picture.querySelector("button").addEventListener("click", () => {
      const parts = [...picture.querySelectorAll("img, figcaption")].map((part) => part.cloneNode(true));
      dialog.querySelector("figure").replaceChildren(...parts);
      dialog.showModal();
    });
  }
}

// Unfold every section for printing, and fold them again afterwards.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});
