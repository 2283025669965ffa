// The map of the machines. The pointer or the arrow keys point at one, and a click or Enter
// chooses it.
import {watchAim} from '../lib/aim.js';
import {el, setText} from '../lib/dom.js';
import {UNUSUAL_STATES} from './fleet.js';
import {createPainter, describeLoad, layOut} from './map_paint.js';

/** @typedef {import('../lib/types.js').Machine} Machine */

const KEY = [['load-0', 'idle'], ['load-1', ''], ['load-2', ''], ['load-3', ''], ['load-4', 'full'],
  ...UNUSUAL_STATES.map(state => [state, state])];

function createKey() {
  return el('span', {'class': 'key', 'aria-hidden': true}, ...KEY.map(([shade, label]) => {
    const swatch = el('i', {class: 'swatch'});
    swatch.style.background = `var(--${shade})`;
    return shade === 'load-0' ? el('span', {}, label, swatch) :
      el('span', {class: shade.startsWith('load') ? 'joined' : ''}, swatch, label);
  }));
}

/**
 * Those that have joined come last, and one that has been forgotten keeps its place.
 * @param {Machine[]} old @param {Machine[]} latest
 */
function inOldPlaces(old, latest) {
  const byId = new Map(old.map(machine => [machine.id, {...machine, state: 'left'}]));
  latest.forEach(machine => byId.set(machine.id, machine));
  return [...byId.values()];
}

/**
 * @param {AbortSignal} signal
 * @param {number} height to aim for, in pixels
 * @param {(machine: Machine) => void} onChoose
 */
export function createMap(signal, height, onChoose) {
  /** @type {Machine[]} */
  let machines = [];
  /** @type {(machine: Machine) => boolean} */
  let isLit = () => true;
  let isMarking = false;
  let grid = layOut(0, 0, height);
  /** @type {ReturnType<createPainter>} */
  let paint = () => {};
  let pointed = -1;
  let laidOutWidth = 0;
  const canvas = el('canvas', {'tabindex': 0, 'role': 'application',
    'aria-label': 'Map of the machines. The arrow keys move, and Enter chooses.'});
  const cursor = el('div', {class: 'cursor', hidden: true});
  const caption = el('span', {class: 'caption', role: 'status'});
  const key = createKey();
  const isAimedAt = watchAim(canvas);

  /** @param {number} position -1 for none */
  function point(position) {
    pointed = position < machines.length ? position : -1;
    const machine = machines[pointed];
    cursor.hidden = !machine;
    setText(caption, machine ? `${machine.name}: ${describeLoad(machine)}` : '');
    Object.assign(cursor.style, {
      left: `${pointed % grid.columns * grid.width}px`,
      top: `${Math.floor(pointed / grid.columns) * grid.height}px`,
      width: `${grid.width - grid.gap}px`,
      height: `${grid.height - grid.gap}px`,
    });
  }

  function redraw() {
    laidOutWidth = canvas.clientWidth;
    grid = layOut(machines.length, laidOutWidth, height);
    paint = createPainter(canvas, grid, machines);
    paint(isLit, isMarking);
    point(pointed);
  }

  /** @param {MouseEvent} event */
  function pointAt({offsetX, offsetY}) {
    const column = Math.floor(offsetX / grid.width);
    point(column < grid.columns ? Math.floor(offsetY / grid.height) * grid.columns + column : -1);
  }

  const choose = () => machines[pointed] && onChoose(machines[pointed]);
  canvas.addEventListener('pointermove', pointAt);
  canvas.addEventListener('pointerleave', () => document.activeElement === canvas || point(-1));
  canvas.addEventListener('focus', () => point(Math.max(pointed, 0)));
  canvas.addEventListener('blur', () => point(-1));
  canvas.addEventListener('click', event => {
    pointAt(event);
    choose();
  });
  canvas.addEventListener('keydown', event => {
    /** @type {Record<string, number>} */
    const moves = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -grid.columns, ArrowDown: grid.columns,
      Home: -Infinity, End: Infinity};
    if (event.key in moves && !event.altKey)
      point(Math.max(Math.min(pointed + moves[event.key], machines.length - 1), 0));
    else if (event.key === 'Enter' || event.key === ' ')
      choose();
    else
      return;
    event.preventDefault();
  });

  // The redraw changes the height, which an observer may not do while it is being told.
  const observer = new ResizeObserver(() =>
    canvas.clientWidth === laidOutWidth || requestAnimationFrame(redraw));
  observer.observe(canvas);
  signal.addEventListener('abort', () => observer.disconnect());
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redraw, {signal});

  /**
   * @param {Machine[]} latest
   * @param {(machine: Machine) => boolean} lights the rest are dim
   * @param {boolean} marks whether finding the lit ones matters more than their load
   */
  function show(latest, lights = () => true, marks = false) {
    const isSame = latest === machines;
    const aimed = machines[pointed];
    machines = !isSame && isAimedAt() ? inOldPlaces(machines, latest) : latest;
    if (!isSame && aimed)
      pointed = machines.findIndex(({id}) => id === aimed.id);
    isLit = lights;
    isMarking = marks;
    if (!isSame)
      redraw();
    paint(isLit, isMarking);
    point(pointed);
    key.style.visibility = marks && !grid.hasLabels ? 'hidden' : '';
  }

  const foot = el('div', {class: 'bar'}, caption, key);
  return {element: el('div', {class: 'map'}, canvas, cursor, foot), show};
}
