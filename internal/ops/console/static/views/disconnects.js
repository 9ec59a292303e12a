import {ago, text} from '../format.js';
import {List} from '../list.js';
import {badge, card, clientLink, heading, nameOrNone} from '../parts.js';
import {table} from '../table.js';

const orderly = new Set(['closed', 'unavailable']);

export const cause = d => badge(d.cause, !orderly.has(d.cause) && 'warn');
export const disconnectKey = d => d.time + d.address;

export const disconnectColumns = [
  ['When', d => ago(d.time), 'tight'],
  ['User', d => nameOrNone(d.user)],
  ['Address', d => d.address, 'address'],
  ['Protocol', d => d.protocol],
  ['Cause', cause, 'tight'],
  ['Reason', d => text(d.reason), 'reason'],
];

export function disconnects(page) {
  const list = new List(page, '/disconnects');
  return {
    load: () => list.load(),
    draw: result => [
      heading('Disconnects', 'Why connections ended, newest first.'),
      card('', list.search('Search names, addresses and causes'),
        table(result.items, disconnectKey, result.searched ? 'No disconnect matches.' : 'No disconnect is remembered.',
          ['Name', d => clientLink(page, d.name)], ...disconnectColumns),
        list.pager(result)),
    ],
  };
}
