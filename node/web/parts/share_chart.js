// Each job's share of the pool over time. The agent keeps the samples, and sends only new ones.
import {get} from '../lib/api.js';
import {card, choice, el, setAttribute, setText, svg} from '../lib/dom.js';
import {number, percent} from '../lib/format.js';
import {live} from '../lib/live.js';
import {createTable, textColumn} from '../lib/table.js';
import {drawShares} from './share_plot.js';

/**
 * @typedef {import('../lib/types.js').Sample} Sample
 * @typedef {import('./share_plot.js').Band & {id: string}} Band the id is empty for the rest
 */

const NAMED_JOBS = 7;
const ID_END = 5;
const HOUR_S = 3600;
const PERIODS = [['900', 'Last 15 minutes'], ['300', 'Last 5 minutes'], [`${HOUR_S}`, 'Last hour']];

/**
 * The ids of the jobs that took most. Half the places go to those that take most now.
 * @param {Sample[]} samples
 */
function largestJobs(samples) {
  /** @type {Record<string, number>} */
  const sums = {};
  for (const sample of samples) {
    for (const [id, cpus] of Object.entries(sample.jobs))
      sums[id] = (sums[id] || 0) + cpus;
  }
  const ranked = (/** @type {Record<string, number>} */ amounts) =>
    Object.keys(amounts).sort((a, b) => amounts[b] - amounts[a]);
  const present = ranked(samples[samples.length - 1].jobs).slice(0, Math.ceil(NAMED_JOBS / 2));
  return [...new Set([...present, ...ranked(sums)])].slice(0, NAMED_JOBS);
}

/**
 * A job keeps its place, and so its colour, for as long as it is shown.
 * @param {string[]} places @param {string[]} ids
 */
function reseat(places, ids) {
  const newcomers = ids.filter(id => !places.includes(id));
  return places.map(id => ids.includes(id) ? id : newcomers.shift() || '');
}

/** @param {string[]} places @param {Record<string, string>} names @returns {Band[]} */
function bandsOf(places, names) {
  /**
   * Jobs that share a name get the end of their id.
   * @param {string} id
   */
  function labelOf(id) {
    const isShared = places.some(other => other !== id && names[other] === names[id]);
    return names[id] && isShared ? `${names[id]} …${id.slice(-ID_END)}` : names[id] || id;
  }
  /** @type {Band[]} */
  const named = places.map((id, i) => ({id, label: labelOf(id), colour: `series-${i}`,
    cpus: (/** @type {Sample} */ sample) => sample.jobs[id] || 0})).filter(band => band.id);
  return [...named, {id: '', label: 'other jobs', colour: 'series-rest',
    cpus: sample => named.reduce((rest, band) => rest - band.cpus(sample), sample.used)}];
}

/** @returns {import('../lib/table.js').Cell<Band>} */
function createLabel() {
  const swatch = el('i');
  const link = el('a');
  return {element: el('span', {}, swatch, link), show({id, label, colour}) {
    setAttribute(swatch, 'class', `swatch ${colour}`);
    setAttribute(link, 'href', id ? `#/jobs/${id}` : '#/jobs?state=running');
    setText(link, label);
  }};
}

/** @param {AbortSignal} lifetime */
export function createShareChart(lifetime) {
  /** @type {Sample[]} */
  let past = [];
  /** @type {Sample} */
  let now;
  /** @type {Record<string, string>} */
  let names = {};
  let places = Array(NAMED_JOBS).fill('');
  const plot = svg('svg', {'role': 'img', 'aria-label': "Each job's share of the cpus over time"});
  const problem = el('p', {class: 'problem'});
  const period = choice('Period', PERIODS, () => updates.now());
  /** @type {import('../lib/table.js').Column<Band>[]} */
  const columns = [
    {title: 'Job', kind: 'name', create: createLabel},
    textColumn('Cpus', band => number(band.cpus(now)), 'number'),
    textColumn('Now', band => percent(band.cpus(now), now.cpus), 'number'),
  ];
  const legend = createTable('Shares', columns, band => band.id, 'No job has run lately.');

  function draw() {
    const recent = past.filter(sample => sample.time >= now.time - Number(period.value));
    const samples = [...recent.length > 0 ? recent : [{...now, time: now.time - 1}], now];
    places = reseat(places, largestJobs(samples));
    const bands = bandsOf(places, names).filter(band => samples.some(band.cpus));
    drawShares(plot, samples, bands);
    legend.show(bands.reverse());
  }

  const updates = live(lifetime, problem, async signal => {
    const from = past.length > 0 ? past[past.length - 1].time + 1 : 0;
    const {body} = await get(`shares?from=${from}`, signal);
    now = body.now;
    past = [...past, ...body.samples].filter(sample => sample.time >= now.time - HOUR_S);
    const known = {...names, ...body.names};
    const ids = new Set([...past, now].flatMap(sample => Object.keys(sample.jobs)));
    names = Object.fromEntries([...ids].map(id => [id, known[id]]));
    draw();
  });
  addEventListener('resize', () => now && draw(), {signal: lifetime});

  return card('Share of the pool', [period], problem,
    el('div', {class: 'shares'}, plot, legend.element));
}
