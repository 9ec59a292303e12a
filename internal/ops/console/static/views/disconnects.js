import {h} from '../dom.js';
import {ago, count, text} from '../format.js';
import {List, badge, card, empty, heading, icon, none, table} from '../parts.js';

const orderly = new Set(['closed', 'unavailable']);

export const cause = d => badge(d.cause, !orderly.has(d.cause) && 'warn');
export const disconnectKey = d => d.time + d.address;

const nameLink = (page, name) => name ? h('a.name', {href: page.link('clients', name)}, text(name)) : none();

export const disconnectColumns = page => [
  ['When', d => ago(d.time), 'tight'],
  ['Name', d => nameLink(page, d.name)],
  ['User', d => d.user ? text(d.user) : none()],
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
      heading('Disconnects', 'Why connections ended and logons were refused, newest first.'),
      card('', list.search('Search names, addresses and causes'),
        table(result.items, disconnectKey, list.query.search ? 'No disconnect matches.' : 'None since the server started.', ...disconnectColumns(page)),
        list.pager(result)),
    ],
  };
}

export function takeovers(page) {
  const list = new List(page, '/takeovers', {limit: 10});
  const contest = t => h('article.contest', {key: t.name},
    h('header', h('h2', nameLink(page, t.name)), t.fight && badge('Fight', 'bad'),
      h('span.faint', `${count(t.count, 'takeover')}, ${count(t.hosts.length, 'host')}`)),
    t.fight && h('p', 'Processes keep taking this name from each other. Stop one of them, or give each a name of its own.'),
    table(t.recent, disconnectKey, '',
      ['When', d => ago(d.time), 'when'], ['Taken from', d => d.address, 'address'], ['', () => icon('arrow'), 'tight'],
      ['Taken by', d => d.successor, 'address'], ['User', d => d.user ? text(d.user) : none(), 'wide']));
  return {
    load: () => list.load(),
    draw: result => [
      heading('Takeovers', 'A name has one connection, and the newest logon wins it. Once is a restart; again and again is a fight.'),
      card('', list.search('Search names and hosts'),
        result.items.length ? result.items.map(contest) : empty(list.query.search ? 'No takeover matches.' : 'None since the server started.'),
        list.pager(result)),
    ],
  };
}
