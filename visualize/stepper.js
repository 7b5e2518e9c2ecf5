// Shows one moment of a run. Each part of the page lists the moments at which it holds: "0-2 5-5".
const controls = document.querySelector(".controls");
const slider = controls.querySelector("input");
const [back, next] = controls.querySelectorAll("button");
const last = Number(slider.max);
const parts = [...document.querySelectorAll("[data-when]")].map((element) => ({
  element,
  spans: element.dataset.when.split(" ").map((span) => span.split("-").map(Number)),
}));

function show(wanted) {
  const moment = Math.max(0, Math.min(last, wanted));
  for (const { element, spans } of parts) {
    const span = spans.find(([from, to]) => from <= moment && moment <= to);
    element.classList.toggle("off", !span);
    element.classList.toggle("fresh", span?.[0] === moment);
  }
  slider.value = moment;
  back.disabled = moment === 0;
  next.disabled = moment === last;
  controls.querySelector("output").textContent = `${moment + 1} of ${last + 1}`;
}

const step = (by) => show(Number(slider.value) + by);
back.addEventListener("click", () => step(-1));
next.addEventListener("click", () => step(1));
slider.addEventListener("input", () => step(0));
document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && event.target !== slider && !event.altKey && !event.metaKey) step(by);
});
controls.classList.remove("off");
step(0);
