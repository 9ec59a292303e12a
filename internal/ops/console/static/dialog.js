// What lies over the page: the one dialog, and the toast that says what came of a change.

import {h} from './dom.js';
import {json} from './format.js';
import {button} from './parts.js';

export const dialog = document.getElementById('dialog');
const toastArea = document.getElementById('toast');
let toastTimer, whenClosed;

// toast leaves bad news for longer. A click removes it.
export function toast(message, tone) {
  const remove = () => toastArea.replaceChildren();
  toastArea.replaceChildren(h('p', {'data-tone': tone, onclick: remove}, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(remove, tone === 'bad' ? 30_000 : 6000);
}

export function openDialog(onClose) {
  whenClosed = onClose;
  dialog.showModal();
}

export function closeDialog() {
  whenClosed?.();
  whenClosed = undefined;
  dialog.removeAttribute('closedby');
  dialog.close();
}

dialog.addEventListener('cancel', event => dialog.getAttribute('closedby') === 'none' ? event.preventDefault() : closeDialog());
dialog.addEventListener('close', () => dialog.open || closeDialog());

// show opens something that is too long for its place in the page.
export function show(title, content, ...buttons) {
  dialog.replaceChildren(h('form', h('h2', {id: 'dialog-title'}, title), h('div.whole', {tabindex: 0}, content),
    h('div.actions', buttons, button('Close', closeDialog, {autofocus: true}))));
  openDialog();
}

// body shows the start of some JSON, with a way to the rest.
export function body(source, title = 'Message') {
  const most = 300;
  if (source.length <= most) return json(source);
  const showAll = () => show(title, source.length < 50_000 ? json(source) : h('code.json', source));
  return [json(source.slice(0, most)), '… ', button('Show all', showAll, {class: 'small'})];
}
