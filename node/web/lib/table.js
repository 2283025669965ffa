// A table whose rows are made once and then changed in place, so that focus and typing survive.
import {watchAim} from './aim.js';
import {el, setText} from './dom.js';

const HELD_BACK = 'The list has changed. Move the pointer off it to see how.';

/**
 * @template T
 * @typedef {{element: HTMLElement, show: (item: T) => void}} Cell
 */
/**
 * @template T
 * @typedef {{title: string, kind?: string, create: () => Cell<T>}} Column `kind` is its class
 */
/**
 * @template T
 * @typedef {{element: HTMLTableRowElement, cells: Cell<T>[]}} Row
 */

/**
 * @template T
 * @param {string} title @param {(item: T) => string} text @param {string} [kind]
 * @returns {Column<T>}
 */
export function textColumn(title, text, kind) {
  return {title, kind, create() {
    const element = el('span');
    return {element, show: item => setText(element, text(item))};
  }};
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @returns {Row<T>}
 */
function createRow(columns) {
  const cells = columns.map(column => column.create());
  const element = el('tr', {}, ...columns.map(({kind, title}, i) =>
    el('td', {'class': kind || false, 'data-title': title}, cells[i].element)));
  return {element, cells};
}

/**
 * Moving an element would take its focus, so the others move around the one that has it.
 * @param {HTMLElement} body @param {HTMLElement[]} wanted
 */
function arrange(body, wanted) {
  /** @type {Element | null} */
  let next = body.firstElementChild;
  for (const row of wanted) {
    if (row === next || row.contains(document.activeElement))
      next = row.nextElementSibling;
    else
      body.insertBefore(row, next);
  }
}

/**
 * @template T
 * @param {string} label
 * @param {Column<T>[]} columns
 * @param {(item: T) => string} keyOf
 * @param {string} whenEmpty
 */
export function createTable(label, columns, keyOf, whenEmpty) {
  /** @type {Map<string, Row<T>>} */
  const rows = new Map();
  const body = el('tbody');
  const isAimedAt = watchAim(body);
  const heldBack = el('p', {class: 'muted', hidden: true}, HELD_BACK);
  const empty = el('p', {class: 'empty', hidden: true}, whenEmpty);
  const titles = columns.map(({title, kind}) =>
    el('th', {scope: 'col', class: kind || false}, title));

  /** @param {T} item */
  function update(item) {
    const row = rows.get(keyOf(item));
    for (const cell of row ? row.cells : [])
      cell.show(item);
  }

  /**
   * A row that has the focus stays, dimmed, until that moves on.
   * @param {Set<string>} keys @param {boolean} keepsAll only dims the others
   */
  function keepOnly(keys, keepsAll) {
    for (const [key, {element}] of rows) {
      element.classList.toggle('gone', !keys.has(key));
      if (!keys.has(key) && !keepsAll && !element.contains(document.activeElement)) {
        element.remove();
        rows.delete(key);
      }
    }
  }

  /** @param {T[]} items */
  function show(items) {
    const keys = items.map(keyOf);
    const standsStill = isAimedAt() && rows.size > 0;
    keepOnly(new Set(keys), standsStill);
    heldBack.hidden = !standsStill || keys.every(key => rows.has(key));
    if (!standsStill) {
      arrange(body, keys.map(key => {
        const row = rows.get(key) || createRow(columns);
        rows.set(key, row);
        return row.element;
      }));
      empty.hidden = rows.size > 0;
    }
    items.forEach(update);
  }

  const head = el('thead', {}, el('tr', {}, ...titles));
  const table = el('table', {'aria-label': label}, head, body);
  return {element: el('div', {class: 'scroll'}, table, empty, heldBack), show, update};
}
