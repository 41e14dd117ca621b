"use strict";

// A picture lists, for each filter, the indices of the options that match it. Option 0 is "All".
for (const gallery of document.querySelectorAll(".gallery")) {
  const filters = [...gallery.querySelectorAll("select")];
  const pictures = [...gallery.querySelectorAll(".pictures figure")];
  const passes = (picture, filter) =>
    filter.selectedIndex === 0 ||
    picture.dataset[filter.name.toLowerCase()].split(" ").includes(String(filter.selectedIndex));
  const apply = () => {
    for (const picture of pictures) picture.hidden = !filters.every((filter) => passes(picture, filter));
    const shown = pictures.filter((picture) => !picture.hidden).length;
    gallery.querySelector("output").textContent = `${shown} of ${pictures.length} shown`;
  };
  gallery.addEventListener("change", apply);
  gallery.querySelector(".filters").hidden = false;
  apply();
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
