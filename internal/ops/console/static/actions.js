// The one guard for everything that changes the server. It makes one change at a time and
// none twice for one gesture, and it holds a change to the figures that were confirmed.

import {Failure} from './api.js';
import {closeDialog, dialog, openDialog, toast} from './dialog.js';
import {h, render} from './dom.js';
import {count, sentence} from './format.js';
import {button} from './parts.js';

// restAfter keeps the second click of a pair from hitting the button that has moved under it.
const restAfter = 500;
let busy = false;

// guarded returns the attributes of a button that makes a change, or submits a form that does.
export const guarded = onclick => ({
  'aria-disabled': String(busy),
  onclick: event => busy || event.detail > 1 ? event.preventDefault() : onclick?.(),
  onkeydown: event => event.repeat && event.key === 'Enter' && event.preventDefault(),
});

export const actionButton = (label, onclick, options) => button(label, undefined, {...options, ...guarded(onclick)});
export const dangerButton = (label, onclick, options) => actionButton(label, onclick, {'data-tone': 'bad', ...options});

// perform runs change unless another is under way, and refreshes the page. change must not throw.
export async function perform(page, change) {
  if (busy) return;
  busy = true;
  page.redraw();
  await change();
  page.refresh();
  await new Promise(done => setTimeout(done, restAfter));
  busy = false;
  dispatchEvent(new Event('actionend'));
}

// A change resolves to an outcome, which is [what to say, its tone].
export const affected = (verb, {messages}, noun = 'message') =>
  messages ? [`${verb} ${count(messages, noun)}.`, 'good'] : [`No such ${noun} was left, so nothing has changed.`, 'warn'];

// whyFailed stays true when the server has come back.
export const whyFailed = error => error instanceof Failure && !error.status ? 'No answer came from the server.' : sentence(error.message);

const explain = error => whyFailed(error) + (error instanceof Failure && error.uncertain ? ' The change may or may not have been made.' : '');

// act makes a change that needs no question.
export const act = (page, change) => perform(page, () => change().then(outcome => toast(...outcome), error => toast(explain(error), 'bad')));

let asking; // the question that is open

// confirm asks before a change. describe turns the page's data into the question, again at every
// refresh, or returns nothing once there is nothing to ask:
//
//   title, explanation, verb  are its words, and decline those of the other button
//   field                     is an input, if it needs one
//   harmless                  says that it destroys nothing
//   bounds                    has the server spare what the explanation does not count
//   change(bounds, form)      makes the change
export function confirm(page, describe) {
  if (page.left.aborted) return;
  const state = asking = {page, describe};
  dialog.replaceChildren();
  redrawQuestion();
  if (asking) openDialog(() => asking === state && (asking = undefined));
  page.refresh();
}

export function redrawQuestion() {
  if (!asking) return;
  const state = asking, {page} = state;
  if (!state.sent) state.question = page.data && state.describe(page.data);
  if (!state.question) {
    asking = undefined;
    return closeDialog();
  }
  const {title, explanation, verb, decline = 'Cancel', field, harmless, bounds} = state.question;
  // A count that no position bounds may never stand still for long enough.
  state.firstCount ??= bounds?.at_most;
  state.outgrown ||= bounds?.through === undefined && bounds?.at_most > state.firstCount;
  const onsubmit = event => {
    event.preventDefault();
    const form = new FormData(event.target);
    perform(page, () => submit(state, form));
  };
  // Once the call has left, it cannot be taken back.
  dialog.setAttribute('closedby', state.sent ? 'none' : 'closerequest');
  render(dialog, h('form', {onsubmit}, h('h2', {id: 'dialog-title'}, title), h('p', explanation), field,
    h('p.problem', {role: 'alert'}, state.problem),
    state.outgrown && h('label.choice', h('input', {type: 'checkbox', name: 'unbounded'}), 'Include messages that arrive meanwhile'),
    h('div.actions',
      !state.sent && button(decline, closeDialog, {autofocus: !field}),
      h('button.primary', {'data-tone': !harmless && 'bad', ...guarded()}, state.sent ? 'Waiting for the server…' : verb))));
}

async function submit(state, form) {
  const {bounds, change} = state.question;
  Object.assign(state, {sent: true, problem: ''});
  redrawQuestion();
  try {
    toast(...await change(form.has('unbounded') ? {} : bounds, form));
    if (asking === state) closeDialog();
  } catch (error) {
    Object.assign(state, {sent: false, problem: explain(error), outgrown: state.outgrown || Boolean(bounds) && error.status === 409});
    if (asking !== state) toast(state.problem, 'bad');
    redrawQuestion();
  }
}
