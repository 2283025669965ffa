// Previous and Next, for a list whose pages each name the next one.
import {actionButton, el, setIdle, setText} from './dom.js';
import {number} from './format.js';

/** @param {number} pageSize @param {() => void} onTurn */
export function createPager(pageSize, onTurn) {
  /**
   * The cursors that led here.
   * @type {string[]}
   */
  let trail = [];
  let nextCursor = '';
  const range = el('span', {class: 'muted'});
  const previous = actionButton('Previous', () => turn(trail.slice(0, -1)));
  const next = actionButton('Next', () => turn([...trail, nextCursor]));
  const element = el('div', {class: 'pager', hidden: true}, range, previous, next);

  /** @param {string[]} newTrail */
  function turn(newTrail) {
    trail = newTrail;
    setIdle(previous, trail.length === 0);
    setIdle(next, true);
    onTurn();
  }

  /**
   * @param {number} count on this page
   * @param {number | null} total null if it is not known
   * @param {string | null} cursor of the next page
   */
  function show(count, total, cursor) {
    if (count === 0 && trail.length > 0) {
      turn(trail.slice(0, -1));
      return;
    }
    const before = trail.length * pageSize;
    nextCursor = cursor || '';
    setText(range,
      total ? `${number(before + 1)}–${number(before + count)} of ${number(total)}` : '');
    setIdle(previous, trail.length === 0);
    setIdle(next, !nextCursor);
    element.hidden = trail.length === 0 && !nextCursor && !element.contains(document.activeElement);
  }

  /**
   * For a list that is here whole: returns the part of it that is on this page.
   * @template T
   * @param {T[]} all
   */
  function cut(all) {
    trail = trail.slice(0, Math.max(Math.ceil(all.length / pageSize) - 1, 0));
    const first = trail.length * pageSize;
    const page = all.slice(first, first + pageSize);
    show(page.length, all.length, first + pageSize < all.length ? 'more' : null);
    return page;
  }

  return {
    element,
    show,
    cut,
    /** Empty on the first page. */
    cursor: () => trail[trail.length - 1] || '',
    rewind() {
      trail = [];
    },
  };
}
