import {h} from '../dom.js';
import {ago, count} from '../format.js';
import {List} from '../list.js';
import {badge, card, clientLink, empty, heading, icon, nameOrNone} from '../parts.js';
import {table} from '../table.js';
import {disconnectKey} from './disconnects.js';

const contest = (page, t) => h('article.contest', {key: t.name},
  h('header', h('h2', clientLink(page, t.name)), t.fight && badge('Fight', 'bad'),
    h('span.faint', `${count(t.count, 'takeover')}, ${count(t.hosts.length, 'host')}`)),
  t.fight && h('p', 'Processes keep taking this name from each other. Stop one of them, or give each a name of its own.'),
  table(t.recent, disconnectKey, '',
    ['When', d => ago(d.time), 'when'], ['Taken from', d => d.address, 'address'], ['', () => icon('arrow'), 'ornament'],
    ['Taken by', d => d.successor, 'address'], ['User', d => nameOrNone(d.user), 'rest']));

export function takeovers(page) {
  const list = new List(page, '/takeovers', {fixed: {limit: 10}});
  return {
    load: () => list.load(),
    draw: result => [
      heading('Takeovers', 'A name has one connection, and the newest logon wins it. Once is a restart; again and again is a fight.'),
      card('', list.search('Search names and hosts'),
        result.items.map(t => contest(page, t)),
        result.items.length === 0 && empty(result.searched ? 'No takeover matches.' : 'No takeover is remembered.'),
        list.pager(result)),
    ],
  };
}
