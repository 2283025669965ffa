// The line at the foot of the page that says how a change went.
import {byId} from './dom.js';

const SUCCESS_MS = 5000;
const TROUBLE_MS = 15000;
let timer = 0;

/** @param {string} text @param {boolean} isTrouble */
export function notify(text, isTrouble) {
  const notice = byId('notice');
  notice.textContent = text;
  notice.classList.toggle('trouble', isTrouble);
  clearTimeout(timer);
  timer = setTimeout(() => notice.replaceChildren(), isTrouble ? TROUBLE_MS : SUCCESS_MS);
}
