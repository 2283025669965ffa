// The pool at a glance.
import {get} from '../lib/api.js';
import {card, el, setChildren, setText} from '../lib/dom.js';
import {counted, number, percent, size} from '../lib/format.js';
import {live} from '../lib/live.js';
import {fetchMachines} from '../parts/fleet.js';
import {createMap} from '../parts/machine_map.js';
import {createQueueTree, inTreeOrder} from '../parts/queue_tree.js';
import {createShareChart} from '../parts/share_chart.js';

const MAP_HEIGHT = 300;
const SHOWN_QUEUES = 10;

/** @param {any} status as /v1/status gives it */
function tilesOf({members, capacity, used, jobs, faults}) {
  const down = ['suspect', 'dead'].filter(state => members[state])
    .map(state => `${number(members[state])} ${state}`);
  if (faults.length > 0)
    down.push(`${number(faults.length)} standing aside`);
  /** @param {string} title @param {string} key @param {(amount: number) => string} format */
  const usage = (title, key, format) =>
    [title, percent(used[key], capacity[key]), `${format(used[key])} of ${format(capacity[key])}`];
  return [
    ['Machines alive', number(members.alive), down.join(', ') || 'none is down'],
    usage('Cpus in use', 'cpus', number),
    capacity.gpus ? usage('Gpus in use', 'gpus', number) : usage('Memory taken', 'memory', size),
    ['Jobs running', number(jobs.running),
      `${number(jobs.pending)} pending, ${number(jobs.held)} held`],
    ['Jobs succeeded', number(jobs.succeeded), `${number(jobs.failed + jobs.lost)} failed or lost`],
  ].map(([title, figure, detail]) => el('div', {class: 'card tile'},
    el('span', {}, title), el('strong', {}, figure), el('span', {}, detail)));
}

/** @param {any} status */
function warningOf({name, disk_failure: diskFailure, quorate, roster, roster_up: up, synced}) {
  if (diskFailure)
    return `${name} cannot write to its disk: ${diskFailure}`;
  if (!quorate)
    return `${name} reaches only ${number(up)} of ${counted(roster, 'member')}: no quorum.`;
  return synced ? '' : `${name} is still catching up with its peers.`;
}

/** @param {import('../lib/types.js').Place} place */
export function overviewView({signal: lifetime}) {
  const tiles = el('div', {class: 'tiles'});
  const source = el('span', {class: 'muted'});
  const warning = el('p', {class: 'problem', role: 'status'});
  const problem = el('p', {class: 'problem'});
  const allQueues = el('a', {href: '#/queues'});
  const queues = createQueueTree(true);
  const map = createMap(lifetime, MAP_HEIGHT, ({id}) => location.hash = `#/machines?node=${id}`);

  live(lifetime, problem, async signal => {
    const [{body: status}, {body: tree}, machines] =
      await Promise.all([get('status', signal), get('queues', signal), fetchMachines(signal)]);
    setText(source, `as ${status.name} sees it`);
    setText(warning, warningOf(status));
    setChildren(tiles, tilesOf(status));
    map.show(machines);
    queues.show(inTreeOrder(tree).slice(0, SHOWN_QUEUES));
    setText(allQueues, tree.length > SHOWN_QUEUES ? `All ${number(tree.length)}` : 'Details');
  });

  return el('div', {},
    el('div', {class: 'bar'}, el('h1', {}, 'Overview'), source), problem, warning, tiles,
    createShareChart(lifetime),
    el('div', {class: 'columns'},
      card('Machines', [el('a', {href: '#/machines'}, 'Details')], map.element),
      card('Queues', [allQueues], queues.element)));
}
