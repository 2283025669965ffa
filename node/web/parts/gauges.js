// The small pictures inside tables: a state's badge, a job's progress, and usage against a mark.
import {el, setAttribute, setText} from '../lib/dom.js';
import {number} from '../lib/format.js';

const TASK_STATES = ['succeeded', 'failed', 'lost', 'cancelled', 'running', 'held', 'pending'];

/** @param {string} state */
export const isFinal = state => !['pending', 'held', 'running'].includes(state);

/** @param {Record<string, number>} counts */
export const countTasks = counts => TASK_STATES.reduce((sum, state) => sum + counts[state], 0);

/** @param {Record<string, number>} counts */
export function describeCounts(counts) {
  return TASK_STATES.filter(state => counts[state])
    .map(state => `${number(counts[state])} ${state}`).join(', ');
}

export function createBadge() {
  const element = el('span');
  return {element, show(/** @type {{state: string}} */ {state}) {
    setText(element, state);
    setAttribute(element, 'class', `badge ${state}`);
  }};
}

export function createProgress() {
  const pieces = TASK_STATES.map(state => el('span', {class: state}));
  const bar = el('span', {class: 'track', role: 'img'}, ...pieces);
  const text = el('span', {class: 'figure'});
  const element = el('span', {class: 'gauge'}, bar, text);
  return {element, show(/** @type {{counts: Record<string, number>}} */ {counts}) {
    const total = countTasks(counts);
    const done = total - counts.running - counts.held - counts.pending;
    TASK_STATES.forEach((state, i) => pieces[i].style.width = `${100 * counts[state] / total}%`);
    setAttribute(bar, 'aria-label', describeCounts(counts));
    setAttribute(element, 'title', describeCounts(counts));
    setText(text, `${number(done)}/${number(total)}`);
  }};
}

/** What goes past the mark has another colour. */
export function createMeter(hasTick = false) {
  const within = el('span', {class: 'running'});
  const beyond = el('span', {class: 'borrowed'});
  const tick = el('i');
  const text = el('span', {class: 'figure'});
  const element = el('span', {class: 'gauge'},
    el('span', {class: 'track'}, within, beyond, tick), text);

  /** @param {number} used @param {number | null} mark @param {number} scale the whole bar */
  function show(used, mark, scale) {
    const width = (/** @type {number} */ amount) => `${100 * amount / (scale || 1)}%`;
    const inside = mark === null ? used : Math.min(used, mark);
    within.style.width = width(inside);
    beyond.style.width = width(used - inside);
    tick.style.left = width(mark || 0);
    tick.hidden = !hasTick || mark === null;
    setText(text, mark === null ? number(used) : `${number(used)} of ${number(mark)}`);
  }

  return {element, show};
}
