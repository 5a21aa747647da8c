// Trading a one-time link for a session, and what is shown without one.
/** @import { Identity } from "../types" */
import { Refusal, send, session } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { problem } from "../lib/widgets.js";

const SESSION = "/areia/v1/console/session";

/** @param {string} method @param {string} credential */
const callWith = (method, credential) => send(method, SESSION, { headers: { "X-API-Key": credential } });

/** @param {string | null} token @returns {Promise<Identity | null>} */
export async function identify(token) {
  try {
    return token ? await (await callWith("GET", token)).json() : null;
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return null;
    throw error;
  }
}

/** @param {string} code */
export async function signIn(code) {
  const earlier = session.token();
  const { token } = await (await callWith("POST", code)).json();
  const [was, next] = await Promise.all([identify(earlier), identify(token)]);

  // Any page can send a browser to a link of its own, to be given the user's files and secrets.
  const warning = h("p", "", `You are signed in to the team “${was?.team}”. Go on only if this link is your own.`);
  if (was && was.team !== next?.team && !(await dialog(`Switch to the team “${next?.team}”?`, warning, { verb: "Switch", submit() {} })))
    return void (await callWith("DELETE", token));
  session.keep(token);
  if (was && earlier) await callWith("DELETE", earlier);
}

export async function signOut() {
  await callWith("DELETE", session.token() ?? "");
  session.forget();
  dispatchEvent(new Event("signedout"));
}

/** @param {unknown} failure */
export const signInPage = (failure) =>
  h("main", "sign-in stack",
    h("img", { src: "icon.svg", alt: "", width: 48, height: 48 }),
    h("h1", "", "Sign in to Areia"),
    failure != null && problem(failure),
    h("p", "muted", "Run this where your API key is set. It opens a link that works once."),
    h("pre", "card", "areia open"));
