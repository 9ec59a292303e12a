// The nodes, where each channel lives, and what is being moved.

import {address} from '../address.js';
import {h} from '../dom.js';
import {bytes, number, sentence, text} from '../format.js';
import {badge, bar, card, heading, none, notice, state, tiles} from '../parts.js';
import {table} from '../table.js';

const memberships = {waiting: 'waiting to be added', leaving: 'leaving', removed: 'removed'};

const isMember = node => node.membership !== 'waiting' && node.membership !== 'removed';
const channelLink = name => h('a.name', {href: address([name, 'overview'])}, name);

// clusterTroubles counts what is wrong, for the sidebar.
export const clusterTroubles = ({nodes, channels}) =>
  nodes.filter(node => isMember(node) && (!node.ready || node.settings_differ)).length ||
  Object.values(channels).filter(place => place.no_majority || place.blocked).length;

export function cluster(page) {
  return {
    worksWhileDown: true,
    draw() {
      const view = page.status.cluster;
      if (!view) return heading('Cluster', 'This server runs alone.');
      const places = page.status.channels.map(c => placeOf(view, c)), moves = places.flatMap(place => place.moves.map(move => ({place, ...move})));
      const members = view.nodes.filter(isMember), serving = places.filter(place => place.tone !== 'bad');
      return [
        heading('Cluster', `As node “${view.self}” sees it. One node owns each channel, and others keep copies of it.`),
        h('div.notices',
          (view.losses ?? []).map(loss => notice('bad', `${loss.channel} has stopped. ${sentence(loss.reason)}`)),
          view.nodes.some(node => node.settings_differ) &&
            notice('warn', 'The nodes’ channels are configured differently, so the rules change when a channel moves.')),
        tiles(
          ['Nodes ready', outOf(members.filter(node => node.reachable && node.ready), members), `a majority is ${Math.floor(members.length / 2) + 1}`],
          ['Channels serving', outOf(serving, places), 'through this node'],
          ['Copies under way', number(moves.length), moves.length ? `${bytes(moves.reduce((sum, move) => sum + bytesLeft(move), 0))} to go` : 'nothing is moving']),
        moves.length > 0 && card('Copies under way', false, moveTable(moves)),
        card('Nodes', false, nodeTable(view, places)),
        card('Channels', h('span.faint', 'Lag is counted in batches.'), placeTable(view, places)),
      ];
    },
  };
}

const outOf = (some, all) => [number(some.length), h('small', ` of ${number(all.length)}`)];
const bytesLeft = move => Math.max(0, move.total_bytes - move.done_bytes);

// placeOf joins a channel's summary and its placement, and judges its health.
function placeOf(view, summary) {
  const placement = view.channels[summary.name] ?? {};
  const place = {...summary, ...placement, holders: placement.holders ?? [], moves: placement.moves ?? [], lag: placement.lag ?? {}};
  [place.health, place.tone] = healthOf(view, place);
  return place;
}

function healthOf(view, place) {
  if (view.no_majority || place.no_majority) return ['no majority', 'bad'];
  if (!place.owner) return ['no owner', 'bad'];
  if (place.problem) return ['down', 'bad'];
  const inReach = place.holders.filter(name => view.nodes.some(node => node.name === name && node.reachable)).length;
  if (inReach < place.replicas) return [`serving, ${inReach} of ${place.replicas} copies`, 'warn'];
  return ['serving', place.blocked ? 'warn' : 'good'];
}

function nodeState(node) {
  if (!node.reachable) return state('bad', 'unreachable');
  if (!isMember(node)) return state(false, 'running');
  return node.ready ? state('good', 'ready') : [state('warn', 'not ready'), node.problem && h('div.faint', text(sentence(node.problem)))];
}

const nodeTable = (view, places) => table(view.nodes, node => node.address, '',
  ['Node', node => [
    h('span.name', node.name || h('span.faint', 'never heard from')), node.name === view.self && badge('this one'),
    memberships[node.membership] && badge(memberships[node.membership], 'warn'), node.settings_differ && badge('settings differ', 'warn')]],
  ['State', nodeState],
  ['Address', node => node.address, 'address'],
  ['Owns', node => number(places.filter(place => node.name && place.owner === node.name).length), 'number'],
  ['Holds', node => number(node.channels), 'number'],
  ['Size', node => node.bytes ? bytes(node.bytes) : none(), 'number'],
  ['Disk free', node => node.free_bytes ? bytes(node.free_bytes) : none(), 'number']);

// copyState calls a copy up to date only while there is an owner to compare it with.
function copyState(view, place, name) {
  const lag = place.lag[name];
  if (!view.nodes.some(node => node.name === name && node.reachable)) return ['unreachable', 'bad'];
  if (place.moves.some(move => move.to === name)) return ['being copied', 'warn'];
  if (!place.owner || view.no_majority || place.no_majority) return ['not known'];
  if (place.owner === name) return ['owner', 'good'];
  if (place.persistence === 'none') return ['standing by'];
  if (lag === undefined) return ['not known'];
  return lag > 0 ? [`${number(lag)} behind`, 'warn'] : ['up to date'];
}

function copies(view, place) {
  const names = new Set([...place.holders, ...Object.keys(place.lag), ...place.moves.map(move => move.to), place.owner].filter(Boolean));
  return names.size === 0 ? none() : h('div.copies', [...names].sort().map(name => {
    const [words, tone] = copyState(view, place, name);
    return badge([h('b', name), ' ', words], tone);
  }));
}

const worstFirst = (a, b) => ['bad', 'warn', 'good'].indexOf(a.tone) - ['bad', 'warn', 'good'].indexOf(b.tone);

const placeTable = (view, places) => table(places.toSorted(worstFirst), place => place.name, 'The server has no channels.',
  ['Channel', place => channelLink(place.name)],
  ['State', place => [state(place.tone, place.health), place.blocked && h('div.faint', text(sentence(`cannot move: ${place.blocked}`)))]],
  ['Copies', place => copies(view, place), 'long']);

const moveTable = moves => table(moves, move => `${move.place.name} ${move.to}`, '',
  ['Channel', move => channelLink(move.place.name)],
  ['To', move => move.to],
  ['In place of', move => move.from ?? none()],
  ['Done', move => move.total_bytes ? `${bytes(move.done_bytes)} of ${bytes(move.total_bytes)}` : 'starting', 'number'],
  ['', move => move.total_bytes > 0 && bar(Math.min(move.done_bytes, move.total_bytes), move.total_bytes), 'progress']);
