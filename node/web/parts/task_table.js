// A page of a job's tasks. A task's index is the button that shows its output.
import {actionButton, setAttribute, setText} from '../lib/dom.js';
import {duration, listed, since} from '../lib/format.js';
import {createTable, textColumn} from '../lib/table.js';
import {createBadge} from './gauges.js';

/** @typedef {import('../lib/types.js').Task} Task */

/** @param {Task} task */
function describeEnd({ending, signal, exit_code: code, detail, activity, delivery, obstacle}) {
  if (activity)
    return activity;
  let cause = code === null ? '' : `exit ${code}`;
  if (ending && ending !== 'exited')
    cause = ending;
  else if (signal)
    cause = `signal ${signal}`;
  if (delivery && delivery !== 'done')
    cause += `, outputs ${delivery}`;
  return obstacle || detail ? `${cause}: ${obstacle || detail}` : cause;
}

/** @param {Task} task */
function describeTime({state, start, elapsed}) {
  if (state === 'running' && start)
    return since(start);
  return elapsed === undefined ? '' : duration(elapsed);
}

/** @param {() => number} chosen gives the chosen index @param {(task: Task) => void} onChoose */
export function createTaskTable(chosen, onChoose) {
  /** @type {import('../lib/table.js').Column<Task>[]} */
  const columns = [
    {title: 'Task', create() {
      /** @type {Task} */
      let task;
      const element = actionButton('', () => onChoose(task), {class: 'link'});
      return {element, show(latest) {
        task = latest;
        setText(element, String(task.index));
        setAttribute(element, 'aria-label', `Output of task ${task.index}`);
        setAttribute(element, 'aria-current', task.index === chosen());
      }};
    }},
    {title: 'State', create: createBadge},
    textColumn('Machine', task => listed(task.node), 'name'),
    textColumn('Attempt', task => task.node ? String(task.attempt) : '', 'number minor'),
    textColumn('Time', describeTime, 'number'),
    textColumn('End', describeEnd, 'prose'),
  ];
  return createTable('Tasks', columns, task => String(task.index), 'No tasks from there on.');
}
