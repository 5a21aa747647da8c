// Signs in, draws the navigation, and shows the view that the address names.
/** @import { Identity, View } from "./types" */
import { session } from "./lib/api.js";
import { add, h } from "./lib/dom.js";
import { button, link, problem, report, toasts } from "./lib/widgets.js";
import { identify, signIn, signInPage, signOut } from "./views/sign-in.js";

/**
 * Each section's views: its list, and one of its items.
 * @type {Map<string, (() => Promise<{ default: (view: View) => unknown }>)[]>}
 */
const SECTIONS = new Map([
  ["Tasks", [() => import("./views/tasks.js"), () => import("./views/task.js")]],
  ["Sandboxes", [() => import("./views/sandboxes.js"), () => import("./views/sandbox.js")]],
  ["Workspaces", [() => import("./views/workspaces.js"), () => import("./views/workspace.js")]],
  ["Secrets", [() => import("./views/secrets.js")]],
  ["Templates", [() => import("./views/templates.js"), () => import("./views/build.js")]],
  ["Keys", [() => import("./views/keys.js")]],
  ["Models", [() => import("./views/models.js")]],
  ["Credits", [() => import("./views/credits.js")]],
]);
const SIGN_IN = "#sign-in=";

const main = h("main", { tabindex: -1 });
const links = [...SECTIONS.keys()].map((name) => link(name, name.toLowerCase()));
/** @type {Identity | null} */
let me = null;
let visit = new AbortController();

function leaveView() {
  visit.abort();
  visit = new AbortController();
  toasts.replaceChildren();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

async function showView() {
  if (!me) return;
  leaveView();
  const [wanted, ...args] = location.hash.split("/").slice(1);
  const current = links.find((each) => each.hash === `#/${wanted}`) ?? links[0];
  const [list, item = list] = SECTIONS.get(current.text) ?? [];
  const view = { root: h("div", "view"), signal: visit.signal, me };

  for (const each of links) each.ariaCurrent = each === current ? "page" : null;
  document.title = `${current.text} · Areia`;
  main.replaceChildren(view.root);
  scrollTo(0, 0);
  try {
    await (await (args[0] ? item : list)()).default({ ...view, args: args.map(decodeURIComponent) });
  } catch (error) {
    add(view.root, problem(error));
  }
}

/** @param {Identity} identity */
const sidebar = ({ team, version }) =>
  h("header", "sidebar",
    button("Skip to the content", () => main.focus(), { class: "skip" }),
    h("div", { class: "brand", title: `Version ${version}` }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Areia"),
    h("nav", { "aria-label": "Sections" }, links),
    h("div", "account", h("span", { title: "Team" }, team), button("Sign out", signOut, { class: "quiet" })));

async function start() {
  let failure;
  leaveView();
  if (location.hash.startsWith(SIGN_IN)) {
    const code = location.hash.slice(SIGN_IN.length);
    history.replaceState(null, "", "#/tasks");
    await signIn(code).catch((error) => (failure = error));
  }
  me = await identify(session.token()).catch((error) => {
    failure = error;
    return null;
  });
  document.body.replaceChildren();
  add(document.body, me ? [sidebar(me), main, toasts] : signInPage(failure));
  showView();
  if (me && failure) report(failure);
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith(SIGN_IN)) return start();
  showView();
  main.focus({ preventScroll: true });
});
addEventListener("signedout", start);
addEventListener("storage", start); // another tab has signed in or out
// A file that misses its mark must not replace the page.
for (const name of /** @type {const} */ (["dragover", "drop"]))
  addEventListener(name, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
start();
