// Asking the studio, with the token that came in the page's address.

const TOKEN = "token";

/** The studio has answered, and said no. Any other failure is the connection's. */
export class Refusal extends Error {
  /** @param {number} status @param {{error: {message: string, code: string}, theirs?: unknown}} body */
  constructor(status, body) {
    super(body.error.message);
    this.status = status;
    this.code = body.error.code;
    this.theirs = body.theirs;
  }
}

export function tokenInAddress() {
  return new URLSearchParams(location.hash.slice(1)).get(TOKEN);
}

/**
 * Moves it out of the address bar, to where a reload and a second tab find it. A tab keeps its own, since another
 * script's studio may later have this port, and must not be sent this tab's changes.
 */
function takeToken() {
  const given = tokenInAddress();
  if (given) {
    localStorage.setItem(TOKEN, given);
    history.replaceState(null, "", location.pathname);
  }
  const own = given || (sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN));
  if (own) sessionStorage.setItem(TOKEN, own);
  return own;
}

export const token = takeToken();

/** @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal] */
export async function ask(method, path, body, signal) {
  const headers = new Headers({ Authorization: `Bearer ${token}` });
  const isFile = body instanceof Blob;
  if (body && !isFile) headers.set("Content-Type", "application/json");
  const request = { method, headers, signal, body: isFile ? body : JSON.stringify(body) };
  const answer = await fetch(`/api${path}`, request).catch(() => {
    throw new Error("The studio cannot be reached. Check that it is still running.");
  });
  if (!answer.ok) throw new Refusal(answer.status, await answer.json());
  return answer.json();
}

/** @param {File} file @returns {Promise<{name: string, kind: "image" | "sound" | "video"}>} */
export function upload(file) {
  return ask("PUT", `/media?name=${encodeURIComponent(file.name)}`, file);
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resume) => setTimeout(resume, milliseconds));
}
