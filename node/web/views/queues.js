// The queue tree, and the named limits.
import {get} from '../lib/api.js';
import {card, el} from '../lib/dom.js';
import {number} from '../lib/format.js';
import {live} from '../lib/live.js';
import {createPager} from '../lib/pager.js';
import {createTable, textColumn} from '../lib/table.js';
import {createMeter} from '../parts/gauges.js';
import {createQueueTree, inTreeOrder} from '../parts/queue_tree.js';

/** @typedef {{name: string, max: number, used: number, jobs: number}} Limit */

const PAGE_QUEUES = 100;
const EXPLANATION = 'A tick marks the quota, and amber is what a queue has borrowed beyond it. ' +
  'A queue with no pending task has no priority.';

function createLimits() {
  /** @type {import('../lib/table.js').Column<Limit>[]} */
  const columns = [
    textColumn('Limit', limit => limit.name),
    {title: 'In use', kind: 'wide', create() {
      const {element, show} = createMeter();
      return {element, show: ({used, max}) => show(used, max, Math.max(used, max))};
    }},
    textColumn('Jobs', limit => number(limit.jobs), 'number'),
  ];
  return createTable('Limits', columns, limit => limit.name,
    "None. 'shoal limit set NAME N' makes one.");
}

/** @param {import('../lib/types.js').Place} place */
export function queuesView({signal: lifetime}) {
  const problem = el('p', {class: 'problem'});
  const tree = createQueueTree(false);
  const limits = createLimits();
  const pager = createPager(PAGE_QUEUES, () => updates.now());

  const updates = live(lifetime, problem, async signal => {
    const replies = await Promise.all([get('queues', signal), get('limits', signal)]);
    tree.show(pager.cut(inTreeOrder(replies[0].body)));
    limits.show(replies[1].body);
  });

  return el('div', {}, el('h1', {}, 'Queues'), problem,
    card('Tree', [], tree.element, pager.element, el('p', {class: 'muted'}, EXPLANATION)),
    card('Limits', [], limits.element));
}
