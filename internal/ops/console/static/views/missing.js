// What is shown for an address that leads nowhere, or to a channel that is down.

import {address} from '../address.js';
import {h} from '../dom.js';
import {exact, sentence} from '../format.js';
import {card, heading} from '../parts.js';
import {channelTable} from './overview.js';

export const missingChannel = page => [
  heading('No such channel', page.channel ? ['This server has no channel ', h('b', exact(page.channel)), '. These are the ones it has.'] : 'Add one to the configuration.'),
  card('Channels', false, channelTable(page)),
];

export const downChannel = page => [
  heading(page.channel, 'This page needs the channel to run.'),
  card('Channels', false, channelTable(page)),
];

export const missingItem = (page, problem) => [
  heading('Not found', sentence(problem.message)),
  h('p', h('a', {href: address([page.channel, page.section])}, `Go to the channel's ${page.section}`)),
];
