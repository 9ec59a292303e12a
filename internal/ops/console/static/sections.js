// The console's sections, in the sidebar's order. Each has a view for its list, and may have one
// for a single item. alarm returns a number for the sidebar, and its tone.

import {client} from './views/client.js';
import {clients} from './views/clients.js';
import {cluster, clusterTroubles} from './views/cluster.js';
import {delayed} from './views/delayed.js';
import {disconnects} from './views/disconnects.js';
import {durable} from './views/durable.js';
import {durables} from './views/durables.js';
import {messages} from './views/messages.js';
import {overview} from './views/overview.js';
import {refusals} from './views/refusals.js';
import {sessions} from './views/sessions.js';
import {takeovers} from './views/takeovers.js';

export const sections = new Map([
  ['overview', {title: 'Overview', list: overview}],
  ['messages', {title: 'Messages', list: messages}],
  ['durables', {title: 'Durables', list: durables, item: durable}],
  ['delayed', {title: 'Delayed', list: delayed}],
  ['clients', {title: 'Clients', list: clients, item: client}],
  ['sessions', {title: 'MQTT', list: sessions}],
  ['takeovers', {title: 'Takeovers', list: takeovers, alarm: page => [page.summary?.fights, 'bad']}],
  ['disconnects', {title: 'Disconnects', list: disconnects}],
  ['refusals', {title: 'Refusals', list: refusals, alarm: page => [page.summary?.refusals, 'warn']}],
  ['cluster', {title: 'Cluster', list: cluster, alarm: page => [clusterTroubles(page.status.cluster), 'bad'], onlyInCluster: true}],
]);
