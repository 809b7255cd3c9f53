// The address's fragment holds a section and the explorer's filters: `#results&model=gpt2&tag=loop`.
// MLflow's sandboxed frame refuses to follow a link to a fragment, so links go through the history.

const sections = [...document.querySelectorAll("section")];
const leftViews = new Map(); // by their filters, so that Back finds a list as the reader left it
let view;

function parse(fragment) {
  const entries = [...new URLSearchParams(fragment.slice(1))];
  const filters = new URLSearchParams(entries.filter(([, value]) => value));
  const named = sections.find((section) => entries.some(([name]) => name === section.id));
  return { filters, section: named ?? (filters.size ? byId("explorer") : undefined) };
}

function address(section, filters) {
  return `${location.href.split("#")[0]}#${[section.id, `${filters}`].filter(Boolean).join("&")}`;
}

function restore(filters) {
  if (view) leftViews.set(`${view.filters}`, view);
  view = leftViews.get(`${filters}`) ?? newView(filters);
  fillForm(filters);
  showView(view);
}

function jumpTo(section) {
  section.scrollIntoView();
  section.focus({ preventScroll: true });
}

function go(section, filters) {
  history.replaceState({ leftAt: scrollY }, "");
  history.pushState("visited", "", address(section, filters));
  restore(filters);
  jumpTo(section);
}

/** Browsers restore the reader's place themselves, but in a frame Firefox loses it in a long list. */
function followAddress() {
  const { section, filters } = parse(location.hash);
  restore(filters);
  if (section && !history.state) jumpTo(section);
  if (history.state?.leftAt) scrollTo(0, history.state.leftAt);
  history.replaceState("visited", "");
}

function markSection() {
  const current = sections.findLast((section) => section.getBoundingClientRect().top < innerHeight / 4);
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.ariaCurrent = anchor.getAttribute("href") === `#${current.id}` ? "location" : null;
  }
}

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { section, filters } = parse(anchor.getAttribute("href"));
  go(section, anchor.closest("nav") ? view.filters : filters);
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  view = newView(readForm());
  history.replaceState("visited", "", address(byId("explorer"), view.filters));
  showView(view);
});
byId("clear").addEventListener("click", () => go(byId("explorer"), new URLSearchParams()));
byId("more").addEventListener("click", () => {
  const shown = view.list.childElementCount;
  extend(view, NEXT_PAGE);
  showView(view);
  view.list.children[shown].querySelector("h3").focus(); // or the keyboard would go on below the new ones
});
addEventListener("popstate", followAddress);
addEventListener("scroll", markSection);
document.body.classList.toggle("in-frame", location.protocol === "blob:");
followAddress();
markSection();
