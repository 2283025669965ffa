// Draws samples as stacked bands, one for each job, under an axis from 0 to 100% of the pool.
import {svg} from '../lib/dom.js';
import {clock} from '../lib/format.js';

/**
 * @typedef {import('../lib/types.js').Sample} Sample
 * @typedef {{label: string, colour: string, cpus: (sample: Sample) => number}} Band
 */

const HEIGHT = 230;
const MARGIN = {left: 42, right: 4, top: 8, bottom: 22};
const PIXELS_PER_TIME_LABEL = 170;

/**
 * @param {SVGSVGElement} plot
 * @param {Sample[]} samples at least two, oldest first
 * @param {Band[]} bands from the bottom up
 */
export function drawShares(plot, samples, bands) {
  const right = plot.clientWidth - MARGIN.right;
  const start = samples[0].time;
  const span = samples[samples.length - 1].time - start || 1;
  const x = (/** @type {number} */ part) => MARGIN.left + part * (right - MARGIN.left);
  const y = (/** @type {number} */ share) =>
    MARGIN.top + (1 - Math.min(share, 1)) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const edge = (/** @type {number[]} */ shares) => samples.map(({time}, i) =>
    `${x((time - start) / span).toFixed(1)},${y(shares[i]).toFixed(1)}`);

  let floor = samples.map(() => 0);
  const areas = bands.map(({label, colour, cpus}) => {
    const ceiling = samples.map((sample, i) => floor[i] + cpus(sample) / (sample.cpus || 1));
    const points = [...edge(ceiling), ...edge(floor).reverse()].join(' ');
    floor = ceiling;
    return svg('polygon', {points, class: colour}, svg('title', {}, label));
  });

  const levels = [0, 0.25, 0.5, 0.75, 1].flatMap(share => [
    svg('line', {x1: x(0), x2: x(1), y1: y(share), y2: y(share)}),
    svg('text', {'x': x(0) - 6, 'y': y(share) + 4, 'text-anchor': 'end'}, `${100 * share}%`),
  ]);
  const steps = Math.max(Math.floor(right / PIXELS_PER_TIME_LABEL), 1);
  const times = Array.from({length: steps + 1}, (_, i) => svg('text', {
    'x': x(i / steps),
    'y': HEIGHT - 4,
    'text-anchor': i === 0 ? 'start' : i === steps ? 'end' : 'middle',
  }, clock(start + span * i / steps)));

  plot.setAttribute('height', String(HEIGHT));
  plot.replaceChildren(...levels, ...areas, ...times);
}
