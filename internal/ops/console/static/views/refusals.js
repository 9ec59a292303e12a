import {h} from '../dom.js';
import {ago, number, text} from '../format.js';
import {List} from '../list.js';
import {card, clientLink, heading, nameOrNone} from '../parts.js';
import {table} from '../table.js';

export const refusalKey = r => JSON.stringify([r.name, r.user, r.protocol, r.reason]);

export const refusalColumns = [
  ['Last', r => ago(r.time), 'tight'],
  ['Times', r => number(r.count), 'number'],
  ['User', r => nameOrNone(r.user)],
  ['Address', r => r.address, 'address'],
  ['Protocol', r => r.protocol],
  ['Reason', r => h('span.given', text(r.reason)), 'reason'],
];

export function refusals(page) {
  const list = new List(page, '/refusals');
  return {
    load: () => list.load(),
    draw: result => [
      heading('Refusals', 'Who could not prove who they are, or lacked the right to something. Newest first.'),
      card('', list.search('Search names, users and reasons'),
        table(result.items, refusalKey, result.searched ? 'No refusal matches.' : 'Nobody has been refused since this server began to run the channel.',
          ['Name', r => clientLink(page, r.name)], ...refusalColumns),
        list.pager(result)),
    ],
  };
}
