import {h} from '../dom.js';
import {ago, number, since} from '../format.js';
import {List} from '../list.js';
import {badge, card, clientLink, heading, nameOrNone, none, state} from '../parts.js';
import {table} from '../table.js';
import {cause} from './disconnects.js';

function whenEmpty(page, {searched, options}) {
  if (searched) return 'No name matches.';
  if (options.connected || page.summary.persistence === 'none') return 'No client is online.';
  return ['No client is online, and none has left a name of its own. Those that have come and gone are under ',
    h('a', {href: page.link('disconnects')}, 'Disconnects'), '.'];
}

function address({connections, address: last}) {
  if (connections.length === 0) return last ? h('span.faint', last) : none();
  return [h('span', connections[0].address), connections.length > 1 && badge(`+${connections.length - 1}`)];
}

export function clients(page) {
  const list = new List(page, '/names', {defaults: {connected: ''}});
  return {
    load: () => list.load(),
    draw: result => [
      heading('Clients', 'Who is online, and the names that wait for their client’s return.'),
      card('', [list.search('Search names, users and addresses'), list.tabs('connected', {'': 'All', true: 'Online'})],
        table(result.items, n => n.name, whenEmpty(page, result),
          ['Name', n => clientLink(page, n.name)],
          ['State', n => n.connections.length ? state('good', 'online ', h('span.faint', since(n.connections[0].since))) : state(false, 'offline'), 'tight'],
          ['User', n => nameOrNone(n.user)],
          ['Address', address, 'address'],
          ['Protocol', n => n.connections[0]?.protocol ?? none()],
          ['Last seq', n => n.last_seq ? number(n.last_seq) : none(), 'number'],
          ['Durables', n => n.durables ? number(n.durables) : none(), 'number'],
          ['Last disconnect', n => n.disconnects.length ? [cause(n.disconnects[0]), ' ', ago(n.disconnects[0].time)] : none(), 'long']),
        list.pager(result)),
    ],
  };
}
