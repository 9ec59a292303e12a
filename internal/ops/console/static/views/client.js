// The page of one name.

import {actionButton, confirm, dangerButton} from '../actions.js';
import {body} from '../dialog.js';
import {h} from '../dom.js';
import {ago, count, exact, number, since} from '../format.js';
import {List} from '../list.js';
import {card, heading, none, tiles} from '../parts.js';
import {table} from '../table.js';
import {disconnectColumns, disconnectKey} from './disconnects.js';
import {durableColumns} from './durables.js';
import {refusalColumns, refusalKey} from './refusals.js';
import {lifetime} from './sessions.js';

const mostRows = 200;

export function client(page) {
  const name = page.item, act = clientActions(page, name);
  const lists = {
    durables: new List(page, '/durables', {name: 'durables', fixed: {client: name, sort: 'bytes', limit: 10}}),
    disconnects: new List(page, '/disconnects', {name: 'disconnects', fixed: {name, limit: 10}}),
    refusals: new List(page, '/refusals', {name: 'refusals', fixed: {name, limit: 10}}),
  };
  const history = ({refusals, disconnects}) => [
    refusals.items.length > 0 && card('Refusals', false,
      table(refusals.items, refusalKey, '', ...refusalColumns), lists.refusals.pager(refusals)),
    card('Recent disconnects', false,
      table(disconnects.items, disconnectKey, 'None is remembered.', ...disconnectColumns), lists.disconnects.pager(disconnects)),
  ];
  return {
    async load() {
      const [names, sessions, durables, disconnects, refusals] = await Promise.all([
        page.api.get('/names', {name}), page.api.get('/sessions', {name}), lists.durables.load(), lists.disconnects.load(), lists.refusals.load()]);
      return {n: names.items[0], session: sessions.items[0], durables, disconnects, refusals};
    },
    draw(data) {
      const {n, session, durables} = data;
      if (!n) return [heading(exact(name), 'Nobody is online with this name, and the channel stores nothing under it.'), history(data)];
      const stored = page.summary.persistence !== 'none', online = n.connections.length > 0;
      return [
        heading(exact(name), [n.assigned ? 'A name that the server assigned' : 'A name that the client chose', n.user && [', of user ', h('b', exact(n.user))]],
          stored && page.status.users && actionButton('Hand over…', act.give),
          online && dangerButton('Disconnect…', act.disconnect),
          stored && dangerButton('Delete…', act.remove)),
        tiles(
          online ? ['State', 'Online', `for ${since(n.connections[0].since)}`] : ['State', 'Offline', n.address ? h('span.chosen', `last from ${n.address}`) : 'its state is kept'],
          ['Last seq', number(n.last_seq), 'the highest stored'],
          ['Duplicates', number(n.duplicates), 'resends kept out'],
          stored && ['Durables', number(n.durables), `holding ${count(n.messages, 'message')}`]),
        online && card('Connections', firstOf(n.connections.length), table(n.connections.slice(0, mostRows), c => c.address, '',
          ['Address', c => c.address, 'address'], ['Protocol', c => c.protocol], ['Since', c => ago(c.since)],
          ['Subscriptions', c => number(c.protocol === 'mqtt' && session ? session.filter_count : c.subscriptions), 'number'])),
        session && sessionCard(session),
        n.durables > 0 && card('Durables', false,
          table(durables.items, d => d.id, '', ...Object.values(durableColumns(page, durables.items))), lists.durables.pager(durables)),
        history(data),
      ];
    },
  };
}

const firstOf = total => total > mostRows && h('span.faint', `The first ${mostRows} of ${number(total)}. `);

const sessionCard = session => card('MQTT session',
  h('span.faint', firstOf(session.filter_count), `${lifetime(session)}.`, session.will && [' Has a will on ', exact(session.will.topic), '.']),
  table(session.filters.slice(0, mostRows), f => f.filter, 'It has subscribed to nothing.',
    ['Filter', f => h('span.name', exact(f.filter))], ['QoS', f => f.qos, 'number'],
    ['Matcher', f => f.matcher ? body(f.matcher, 'Matcher') : none(), 'long']));

function clientActions(page, name) {
  const who = () => h('b', exact(name));
  const ask = describe => confirm(page, ({n, session}) => n && describe(n, session));
  return {
    disconnect: () => ask(n => n.connections.length > 0 && {
      title: 'Disconnect this client?', verb: 'Disconnect',
      explanation: [`This ends the ${count(n.connections.length, 'connection')} of `, who(), '. Its durables go on collecting. ',
        n.connections.some(c => c.protocol === 'mqtt') ? 'An MQTT client may well reconnect by itself.' : 'It will not reconnect by itself.'],
      async change() {
        await page.api.post('/names/disconnect', {name});
        return ['Disconnected.', 'good'];
      },
    }),

    remove: () => ask((n, session) => ({
      title: 'Delete this name?', verb: 'Delete',
      explanation: ['This deletes ', who(), ` with its ${count(n.durables, 'durable')} and the ${count(n.messages, 'message')} held there.`,
        n.last_seq > 0 && ` Its highest sequence number (${n.last_seq}) is forgotten, so a resend is stored again.`,
        session && ' Its MQTT session ends.', n.connections.length > 0 && ' The client is disconnected.'],
      bounds: {at_most: n.messages},
      async change(bounds) {
        const {messages} = await page.api.post('/names/delete', {name}, bounds);
        return [`Deleted the name and ${count(messages, 'message')}.`, 'good'];
      },
    })),

    give: () => ask(n => ({
      title: 'Hand this name over?', verb: 'Hand over',
      explanation: ['This gives ', who(), `, with its ${count(n.durables, 'durable')} and the ${count(n.messages, 'message')} held there, to another user.`,
        n.connections.length > 0 && ' The client is disconnected.'],
      field: h('label', 'User', h('input', {name: 'user', required: true, autofocus: true, autocomplete: 'off', autocapitalize: 'none'})),
      async change(_, form) {
        await page.api.post('/names/give', {name, user: form.get('user').trim()});
        return ['Handed the name over.', 'good'];
      },
    })),
  };
}
