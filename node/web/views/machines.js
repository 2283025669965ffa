// The map, and the same machines as a list. An expression, a name or a state narrows both.
import {actionButton, card, choice, el, setText} from '../lib/dom.js';
import {live} from '../lib/live.js';
import {createPager} from '../lib/pager.js';
import {createTable} from '../lib/table.js';
import {fetchMachines, UNUSUAL_STATES} from '../parts/fleet.js';
import {createBadge, createMeter} from '../parts/gauges.js';
import {createMachineCard} from '../parts/machine_card.js';
import {createMap} from '../parts/machine_map.js';
import {createMatchBox} from '../parts/match_box.js';

/** @typedef {import('../lib/types.js').Machine} Machine */

const MAP_HEIGHT = 360;
const PAGE_MACHINES = 15;
const STATES = [['', 'Any state'], ...['alive', ...UNUSUAL_STATES].map(state => [state, state])];

/** @param {(machine: Machine) => void} onChoose */
function createList(onChoose) {
  /** @type {import('../lib/table.js').Column<Machine>[]} */
  const columns = [
    {title: 'Name', kind: 'name', create() {
      /** @type {Machine} */
      let machine;
      const element = actionButton('', () => onChoose(machine), {class: 'link'});
      return {element, show(latest) {
        machine = latest;
        setText(element, machine.name);
      }};
    }},
    {title: 'State', create: createBadge},
    {title: 'Cpus in use', kind: 'wide', create() {
      const {element, show} = createMeter();
      return {element, show: ({used, cpus}) => show(used, cpus, Math.max(used, cpus))};
    }},
  ];
  return createTable('Machines', columns, machine => machine.id, 'No such machine.');
}

/** @param {import('../lib/types.js').Place} place */
export function machinesView({signal: lifetime, query}) {
  /** @type {Machine[]} */
  let machines = [];
  /** @type {Set<string> | null} */
  let matching = null;
  const problem = el('p', {class: 'problem'});
  const details = createMachineCard(lifetime, query.get('node') || '');
  const map = createMap(lifetime, MAP_HEIGHT, details.choose);
  const list = createList(details.choose);
  const pager = createPager(PAGE_MACHINES, show);
  const name = el('input', {'type': 'search', 'aria-label': 'Name', 'placeholder': 'Name',
    'oninput': narrow});
  const state = choice('State', STATES, narrow);
  const box = createMatchBox(lifetime, (names, isNew) => {
    matching = names;
    if (isNew)
      narrow();
  });

  function show() {
    const [word, wanted] = [name.value.trim().toLowerCase(), state.value];
    // A dead member may share its name with the live one that matches.
    const passes = (/** @type {Machine} */ machine) =>
      (!matching || (matching.has(machine.name) && !['dead', 'left'].includes(machine.state))) &&
      (!wanted || machine.state === wanted) && machine.name.toLowerCase().includes(word);
    map.show(machines, passes, matching !== null);
    list.show(pager.cut(machines.filter(passes)));
  }

  function narrow() {
    pager.rewind();
    show();
  }

  live(lifetime, problem, async signal => {
    machines = await fetchMachines(signal);
    show();
  });

  return el('div', {}, el('h1', {}, 'Machines'), problem,
    card('Which machines match?', [], box, map.element),
    el('div', {class: 'columns'},
      card('List', [name, state], list.element, pager.element), details.element));
}
