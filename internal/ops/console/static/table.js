// Tables. Where one has too little room, each row becomes a block with its cells labelled.

import {h} from './dom.js';
import {empty} from './parts.js';

// A click anywhere in a row follows its link, unless it was to select text.
function followRow(event) {
  if (!event.target.closest('a, button') && getSelection().isCollapsed) event.currentTarget.querySelector('a.name')?.click();
}

// table takes columns as [title, cell(row), class], and key(row) to keep each
// row's elements while rows move. A column that is false is left out.
export function table(rows, key, whenEmpty, ...given) {
  if (!rows.length) return empty(whenEmpty);
  const columns = given.filter(Boolean);
  return h('div.scroller', h('table',
    h('thead', h('tr', columns.map(([title, , kind]) => h('th', {scope: 'col', class: kind}, title)))),
    h('tbody', rows.map(row => h('tr', {key: key(row), onclick: followRow},
      columns.map(([title, cell, kind]) => h('td', {class: kind, 'data-label': title}, cell(row))))))));
}

// buttonsColumn is the column of a row's own buttons.
export const buttonsColumn = buttons => ['', row => h('div.actions', buttons(row)), 'buttons'];
