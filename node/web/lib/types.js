// The shapes of the replies, as far as the dashboard reads them. /openapi.json has them whole.

/**
 * @typedef {{user: string, read_only: boolean, administrator: boolean}} Account
 *
 * @typedef {object} Place what a view is given
 * @property {Account} account
 * @property {string} subject the part of the address after the view's name
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal aborts when the user leaves the view
 *
 * @typedef {object} Job
 * @property {string} id
 * @property {string} name
 * @property {string} owner
 * @property {string} queue
 * @property {string} state
 * @property {number} priority
 * @property {number} submitted
 * @property {Record<string, number>} counts
 * @property {number | string | null} max_running
 * @property {number | null} cap
 *
 * @typedef {object} Task
 * @property {number} index
 * @property {string} state
 * @property {string | null} node
 * @property {number} attempt
 * @property {number | null} exit_code
 * @property {number | null} [start]
 * @property {number} [elapsed]
 * @property {number} [signal]
 * @property {string} [ending]
 * @property {string} [detail]
 * @property {string} [activity]
 * @property {string} [delivery]
 * @property {string} [obstacle] to the delivery
 *
 * @typedef {object} Queue
 * @property {string} name
 * @property {boolean} leaf
 * @property {number | null} priority
 * @property {number} offset
 * @property {boolean} fence
 * @property {boolean} preempt
 * @property {boolean} surplus
 * @property {string} order
 * @property {number | null} quota
 * @property {number} usage
 * @property {number} jobs
 * @property {number} running
 * @property {number} pending
 *
 * @typedef {object} Machine as the map has it
 * @property {string} name
 * @property {string} id
 * @property {string} state a member's, or "draining", "drained" or "aside"
 * @property {number} cpus
 * @property {number} used
 *
 * @typedef {{time: number, cpus: number, used: number, jobs: Record<string, number>}} Sample
 */

export {};
