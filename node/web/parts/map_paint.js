// Lays the machines out as a grid, and paints them. Few get tiles with names, and many get dots.
import {counted} from '../lib/format.js';

/**
 * @typedef {import('../lib/types.js').Machine} Machine
 * @typedef {{columns: number, width: number, height: number, gap: number, hasLabels: boolean}} Grid
 *   of cells, in pixels
 */

const TILE = {width: 124, height: 54, gap: 6, hasLabels: true};
const LARGEST_DOT = 34;
const SMALLEST_DOT = 4;
const LOAD_STEPS = 4;
const DIMMED_ALPHA = 0.35;

/** @param {number} count @param {number} width @param {number} height to aim for @returns {Grid} */
export function layOut(count, width, height) {
  const columns = Math.max(Math.floor(width / TILE.width), 1);
  if (Math.ceil(count / columns) * TILE.height <= height)
    return {...TILE, columns, width: Math.floor(width / columns)};
  let side = LARGEST_DOT;
  while (side > SMALLEST_DOT && Math.ceil(count / Math.floor(width / side)) * side > height)
    side--;
  return {columns: Math.max(Math.floor(width / side), 1), width: side, height: side,
    gap: side < LARGEST_DOT / 2 ? 1 : 2, hasLabels: false};
}

/**
 * The name of its colour in the style sheet.
 * @param {Machine} machine
 */
function shadeOf({state, cpus, used}) {
  if (state !== 'alive')
    return state;
  if (used === 0)
    return cpus === 0 ? 'no-cpus' : 'load-0';
  return `load-${used >= cpus ? LOAD_STEPS : Math.ceil((LOAD_STEPS - 1) * used / cpus)}`;
}

/** @param {Machine} machine */
export function describeLoad({state, cpus, used}) {
  if (state === 'draining')
    return `draining, ${counted(used, 'cpu')}`;
  if (state !== 'alive')
    return state === 'aside' ? 'stands aside' : state;
  return cpus === 0 ? 'submits only' : `${used} of ${cpus} cpus`;
}

/**
 * Machines share their domain and the start of their names, so those go first.
 * @param {CanvasRenderingContext2D} pen @param {string} name @param {number} width
 */
function shorten(pen, name, width) {
  const fits = (/** @type {string} */ text) => pen.measureText(text).width <= width;
  const host = fits(name) ? name : name.replace(/(.)\.[a-z].*/i, '$1');
  let shown = host;
  for (let kept = host.length - 1; kept > 0 && !fits(shown); kept--)
    shown = `…${host.slice(-kept)}`;
  return shown;
}

/** @param {HTMLCanvasElement} canvas @param {number} height in CSS pixels */
function clear(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

/**
 * Paints only the cells that look different from last time.
 * @param {HTMLCanvasElement} canvas @param {Grid} grid @param {Machine[]} machines
 * @returns {(isLit: (machine: Machine) => boolean, marks: boolean) => void} with `marks`, lit dots
 *   get one strong colour, since an idle one is too pale to be found among thousands
 */
export function createPainter(canvas, grid, machines) {
  const pen = clear(canvas, Math.ceil(machines.length / grid.columns) * grid.height);
  const style = getComputedStyle(canvas);
  const {hasLabels} = grid;
  const [width, height] = [grid.width - grid.gap, grid.height - grid.gap];
  /** @type {Record<string, string>} */
  const colours = {};
  const colour = (/** @type {string} */ name) =>
    colours[name] || (colours[name] = style.getPropertyValue(`--${name}`));
  /** @type {string[]} */
  const looks = [];

  /** @param {Machine} machine @param {string} shade @param {number} x @param {number} y */
  function paintCell(machine, shade, x, y) {
    pen.globalAlpha = shade === 'dimmed' ? DIMMED_ALPHA : 1;
    pen.clearRect(x, y, grid.width, grid.height);
    pen.fillStyle = colour(shade);
    pen.fillRect(x, y, width, height);
    if (hasLabels) {
      pen.fillStyle = colour(`on-${shade}`) || colour('text');
      pen.font = `600 13px ${style.fontFamily}`;
      pen.fillText(shorten(pen, machine.name, width - 16), x + 8, y + 20);
      pen.font = `12px ${style.fontFamily}`;
      pen.fillText(describeLoad(machine), x + 8, y + 37, width - 16);
    } else if (['dead', 'suspect', 'aside'].includes(shade)) {
      // A hole marks trouble for those who cannot tell the colours apart.
      pen.clearRect(x + width / 3, y + height / 3, width / 3, height / 3);
    }
  }

  return (isLit, marks) => machines.forEach((machine, i) => {
    const lit = marks && !hasLabels ? 'accent' : shadeOf(machine);
    const shade = isLit(machine) ? lit : 'dimmed';
    const look = hasLabels ? shade + describeLoad(machine) : shade;
    if (look === looks[i])
      return;
    looks[i] = look;
    const [column, row] = [i % grid.columns, Math.floor(i / grid.columns)];
    paintCell(machine, shade, column * grid.width, row * grid.height);
  });
}
