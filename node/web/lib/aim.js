// A click is for what the user aimed at. So a list stands still for as long as the pointer is on
// it, and a click is dropped if the page has nevertheless put another row under the pointer.
import {notify} from './notice.js';

// Whoever types a search or turns a page wants another list, wherever the pointer rests.
const ANSWER_MS = 3000;
const MOVED = 'The list moved under the pointer, so the click did nothing.';

let answerUntilMs = 0;
/**
 * The row that the pointer last moved onto, and where.
 * @type {{row: Element | null, x: number, y: number} | null}
 */
let aim = null;

/** @param {Event} event */
const rowOf = ({target}) => target instanceof Element ? target.closest('tbody tr') : null;

/** @param {Event} event */
function noteRequest(event) {
  const {target} = event;
  if (!rowOf(event) && target instanceof Element && target.matches('input, select, button'))
    answerUntilMs = performance.now() + ANSWER_MS;
}

/** @param {MouseEvent} event */
function dropIfMissed(event) {
  const row = rowOf(event);
  const isByPointer = event.detail > 0;
  if (!isByPointer || !aim || !aim.row || !row || row === aim.row)
    return;
  event.preventDefault();
  event.stopPropagation();
  aim = null;
  notify(MOVED, true);
}

addEventListener('input', noteRequest, true);
addEventListener('click', noteRequest, true);
addEventListener('click', dropIfMissed, true);
addEventListener('wheel', () => aim = null, {passive: true});
addEventListener('pointerdown', event => aim = event.pointerType === 'mouse' ? aim : null);
addEventListener('pointermove', event => {
  if (!aim || aim.x !== event.clientX || aim.y !== event.clientY)
    aim = {row: rowOf(event), x: event.clientX, y: event.clientY};
});

/**
 * @param {HTMLElement} list
 * @returns {() => boolean} whether what it holds must keep its place for now
 */
export function watchAim(list) {
  let isUnderPointer = false;
  list.addEventListener('pointerenter', () => isUnderPointer = true);
  list.addEventListener('pointermove', () => {
    isUnderPointer = true;
    answerUntilMs = 0;
  });
  list.addEventListener('pointerleave', () => isUnderPointer = false);
  return () => isUnderPointer && performance.now() >= answerUntilMs;
}
