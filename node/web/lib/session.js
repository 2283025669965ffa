// The token. It arrives in the address's fragment, and stays in this tab only.

const KEY = 'shoal-token';

/** The tab's storage, which outlasts a reload, or a stand-in where the browser forbids that. */
function openStore() {
  try {
    return sessionStorage;
  } catch (error) {
    return /** @type {Record<string, string>} */ ({});
  }
}

const store = openStore();
/** @type {(cause: string) => void} */
let signedOut = () => {};

/** @returns {string} */
export const token = () => store[KEY] || '';
export const hasToken = () => token() !== '';

/** @param {string} text a token, or a link that holds one */
export function keepToken(text) {
  // What a header cannot carry would fail like an outage. This way the agent refuses it.
  store[KEY] = text.trim().replace(/^.*#token=/, '').replace(/[^!-~]/g, '?');
}

/** Whether there was one. It then leaves the address bar and the tab's history. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith('#token='))
    return false;
  keepToken(location.hash);
  history.replaceState(null, '', '#/');
  return true;
}

/** @param {string} cause why the agent refused it; empty if the user signed out */
export function forgetToken(cause) {
  delete store[KEY];
  signedOut(cause);
}

/** @param {(cause: string) => void} listener */
export function onSignOut(listener) {
  signedOut = listener;
}
