// Signs in, and shows the view that the address names. A view lives until its signal aborts.
import {get} from './lib/api.js';
import {byId, el, setAttribute} from './lib/dom.js';
import {live} from './lib/live.js';
import {forgetToken, hasToken, onSignOut, takeTokenFromAddress} from './lib/session.js';
import {jobView} from './views/job.js';
import {jobsView} from './views/jobs.js';
import {machinesView} from './views/machines.js';
import {overviewView} from './views/overview.js';
import {queuesView} from './views/queues.js';
import {signInView} from './views/sign_in.js';

/** @typedef {import('./lib/types.js').Account} Account */

/** @type {Map<string, (place: import('./lib/types.js').Place) => HTMLElement>} */
const VIEWS = new Map([['machines', machinesView], ['queues', queuesView], ['jobs', jobsView]]);

/** @type {Account | null} */
let signedIn = null;
let lifetime = new AbortController();

function endView() {
  lifetime.abort();
  lifetime = new AbortController();
}

/** @param {HTMLElement} view */
function present(view) {
  byId('view').replaceChildren(view);
  const heading = view.querySelector('h1');
  document.title = `${heading ? heading.textContent : ''} · Shoal`;
}

/** @param {Account} account */
function showView(account) {
  const [path, search] = location.hash.replace(/^#\/?/, '').split('?');
  const [name, subject] = path.split('/');
  const view = name === 'jobs' && subject ? jobView : VIEWS.get(name) || overviewView;
  present(view({account, subject, query: new URLSearchParams(search), signal: lifetime.signal}));
  for (const link of byId('views').querySelectorAll('a'))
    setAttribute(link, 'aria-current', link.hash === `#/${name}` && 'page');
}

/** @param {Account | null} account */
function setAccount(account) {
  signedIn = account;
  byId('views').hidden = !account;
  byId('account').replaceChildren(...account ? [
    account.user,
    account.read_only ? el('span', {class: 'tag'}, 'read-only') : '',
    el('button', {onclick: () => forgetToken('')}, 'Sign out'),
  ] : []);
}

/** @param {string} cause empty if there was no token */
function showSignIn(cause) {
  endView();
  setAccount(null);
  byId('outage').replaceChildren();
  present(signInView(cause, route));
}

/** Keeps trying while the agent is away. */
function signIn() {
  const problem = el('p', {class: 'problem'});
  present(el('div', {}, el('h1', {}, 'Signing in'), problem));
  live(lifetime.signal, problem, async signal => {
    setAccount((await get('token', signal)).body);
    route();
  });
}

function route() {
  endView();
  if (takeTokenFromAddress())
    setAccount(null);
  if (!hasToken())
    showSignIn('');
  else if (signedIn)
    showView(signedIn);
  else
    signIn();
}

onSignOut(showSignIn);
addEventListener('hashchange', () => {
  route();
  byId('view').focus({preventScroll: true});
  scrollTo(0, 0);
});
addEventListener('keydown', event => {
  const search = document.querySelector('input[type=search]');
  const isTyping = event.target instanceof HTMLInputElement;
  if (event.key === '/' && !isTyping && search instanceof HTMLInputElement) {
    event.preventDefault();
    search.focus();
  }
});
route();
