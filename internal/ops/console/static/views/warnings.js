// What needs an operator's attention, on any channel.

import {address} from '../address.js';
import {h} from '../dom.js';
import {clock, count, span, whyDown} from '../format.js';
import {notice} from '../parts.js';

const mostShown = 6;

// A warning is [tone, words, the label of a link, its address].
function channelWarnings(page, c) {
  const where = c.name === page.channel ? '' : ` on ${c.name}`;
  const durablesBy = sort => address([c.name, 'durables'], {sort});
  return [
    c.problem && ['bad', whyDown(c)],
    c.fights > 0 && ['bad', `Processes are fighting over ${count(c.fights, 'name')}${where}.`, 'See who', address([c.name, 'takeovers'])],
    c.stuck_keys > 0 && ['warn', `${count(c.stuck_keys, 'key')} stuck${where}.`, 'See which', durablesBy('stuck')],
    c.retrying > 0 && ['warn', `${count(c.retrying, 'message')} waiting for a retry${where}.`, 'See which', durablesBy('retrying')],
    c.dead > 0 && ['warn', `${count(c.dead, 'dead letter')} parked${where}.`, 'See where', durablesBy('dead')],
  ];
}

function serverWarnings(page) {
  const {pause, cluster} = page.status;
  const unreachable = cluster?.nodes.filter(node => !node.reachable).length;
  const moving = Object.values(cluster?.channels ?? {}).filter(place => place.moves?.length).length;
  return [
    pause && ['warn', `The server did not run for ${span(pause.seconds)}, until ${clock(pause.end)}. Clients may have given up on it.`],
    unreachable > 0 && ['bad', `${count(unreachable, 'node')} cannot be reached.`, 'See which', page.link('cluster')],
    moving > 0 && ['warn', `${count(moving, 'channel')} being copied to another node.`, 'See how far', page.link('cluster')],
  ];
}

// warnings lists the worst first, and among equals those of the page's channel.
export function warnings(page) {
  const others = page.status.channels.filter(c => c !== page.summary);
  const all = [...serverWarnings(page), ...[page.summary, ...others].flatMap(c => channelWarnings(page, c))]
    .filter(Boolean).sort(([a], [b]) => (b === 'bad') - (a === 'bad'));
  return h('div.notices',
    all.slice(0, mostShown).map(([tone, words, label, href]) => notice(tone, words, label && [' ', h('a', {href}, label)])),
    all.length > mostShown && h('p.faint', `And ${count(all.length - mostShown, 'more warning')}. Each channel's overview has its own first.`));
}
