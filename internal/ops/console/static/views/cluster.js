import {h} from '../dom.js';
import {count, number} from '../format.js';
import {badge, card, heading, none, notice, table} from '../parts.js';

export function cluster(page) {
  return {
    draw() {
      if (!page.status.cluster) return heading('Cluster', 'This server runs alone.');
      const {self, nodes, channels, losses = []} = page.status.cluster;
      const place = c => channels[c.name] ?? {};
      const copy = node => c => {
        const lag = place(c).lag?.[node.name];
        if (node.name && place(c).owner === node.name) return badge('owner', 'good');
        return lag === undefined || !node.reachable || c.persistence === 'none' ? none() : lag ? badge(`${number(lag)} behind`, 'warn') : 'up to date';
      };
      return [
        heading('Cluster', `As node ${self} sees it. One node owns each channel, and the others follow its log.`),
        ...losses.map(loss => notice('bad', `${loss.channel}: ${loss.reason}.`)),
        nodes.some(node => node.settings_differ) && notice('warn', 'The nodes\' channels are configured differently, so the rules change when a channel moves.'),
        card('Nodes', false, table(nodes, node => node.address, '',
          ['Node', node => [h('span.name', node.name || none()), node.name === self && badge('this one')]],
          ['Address', node => node.address, 'address'],
          ['State', node => h('span.state', {'data-tone': !node.reachable ? 'bad' : node.ready ? 'good' : 'warn'},
            !node.reachable ? 'unreachable' : node.ready ? 'ready' : 'not ready')],
          ['Settings', node => node.settings_differ ? badge('differ', 'warn') : node.reachable ? 'the same' : none()],
          ['Owns', node => count(page.status.channels.filter(c => node.name && place(c).owner === node.name).length, 'channel'), 'number'])),
        card('Copies', h('span.faint', 'Lag is counted in batches.'), table(page.status.channels, c => c.name, 'The server has no channels.',
          ['Channel', c => [h('a.name', {href: page.address(c.name, 'overview')}, c.name), !place(c).owner && badge('no owner', 'bad')]],
          ...nodes.map(node => [node.name || node.address, copy(node)]))),
      ];
    },
  };
}
