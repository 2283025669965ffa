// The queues as a tree, each with its priority and its usage against its quota.
import {el, setAttribute, setChildren, setText} from '../lib/dom.js';
import {number} from '../lib/format.js';
import {createTable, textColumn} from '../lib/table.js';
import {createMeter} from './gauges.js';

/**
 * @typedef {import('../lib/types.js').Queue} Queue
 * @typedef {import('../lib/table.js').Column<Queue>} Column
 */

const INDENT_EM = 1.2;

/** @returns {import('../lib/table.js').Cell<Queue>} */
function createName() {
  const element = el('a');
  return {element, show({name, leaf}) {
    const path = name.split('.');
    setText(element, path[path.length - 1]);
    setAttribute(element, 'href', `#/jobs?${new URLSearchParams({queue: name})}`);
    setAttribute(element, 'aria-label', name);
    element.classList.toggle('branch', !leaf);
    element.classList.toggle('child', path.length > 1);
    element.style.marginLeft = `${INDENT_EM * (path.length - 1)}em`;
  }};
}

/** @returns {import('../lib/table.js').Cell<Queue>} */
function createPolicy() {
  const element = el('span');
  return {element, show(queue) {
    const tags = [
      queue.leaf ? queue.order : '',
      queue.offset ? `offset ${queue.offset > 0 ? '+' : ''}${queue.offset}` : '',
      queue.fence ? 'fence' : '',
      queue.preempt ? 'preempts' : '',
      queue.surplus ? '' : 'no surplus',
    ];
    setChildren(element, tags.filter(Boolean).map(tag => el('span', {class: 'tag'}, tag)));
  }};
}

/**
 * Each parent just before its children.
 * @param {Queue[]} queues
 */
export function inTreeOrder(queues) {
  const key = (/** @type {Queue} */ queue) => queue.name.replace(/\./g, ' ');
  return [...queues].sort((a, b) => key(a) < key(b) ? -1 : 1);
}

/** @param {boolean} isBrief */
export function createQueueTree(isBrief) {
  let scale = 0;
  /** @type {Column[]} */
  const columns = [
    {title: 'Queue', create: createName},
    textColumn('Priority', queue => queue.priority === null ? '–' : `${queue.priority}`, 'number'),
    {title: 'Cpus in use, of quota', kind: 'wide', create() {
      const {element, show} = createMeter(true);
      return {element, show: queue => show(queue.usage, queue.quota, scale)};
    }},
    textColumn('Pending', queue => number(queue.pending), isBrief ? 'number minor' : 'number'),
  ];
  /** @type {Column[]} */
  const details = [
    textColumn('Running', queue => number(queue.running), 'number'),
    textColumn('Jobs', queue => number(queue.jobs), 'number'),
    {title: 'Policy', create: createPolicy},
  ];
  const table = createTable('Queues', isBrief ? columns : [...columns, ...details],
    queue => queue.name, 'No queues.');

  return {element: table.element, show(/** @type {Queue[]} */ queues) {
    scale = Math.max(...queues.map(queue => Math.max(queue.usage, queue.quota || 0)));
    table.show(queues);
  }};
}
