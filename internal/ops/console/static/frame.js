// What is around every view: the sidebar, and the banner for trouble with the server.

import {address} from './address.js';
import {session} from './api.js';
import {h} from './dom.js';
import {bytes, compact, sentence, since} from './format.js';
import {badge, bar, brand, button, icon, notice} from './parts.js';
import {sections} from './sections.js';
import {signOut} from './signin.js';

// banner stays in view while the page scrolls.
export function banner(problem, stale, cluster) {
  const words = problem ? [sentence(problem.message), stale && ' What you see may be out of date.'] :
    cluster?.no_majority && `Node “${cluster.self}” cannot reach a majority of the cluster. What it says of the other nodes may be out of date.`;
  return Boolean(words) && h('div.trouble', {role: 'alert'}, notice('bad', words));
}

// sidebar links to the sections of a channel, which is the page's if that exists.
export function sidebar(page, channel) {
  const {status} = page, {total_bytes: total, free_bytes: free} = status.disk;
  return h('aside', brand(), channelChoice(page),
    h('nav', [...sections].map(([name, section]) => (!section.onlyInCluster || Boolean(status.cluster)) && sectionLink(page, channel, name, section))),
    h('footer',
      total > 0 && h('div.disk', h('span', 'Disk'), h('span', `${bytes(free)} free`), bar(total - free, total)),
      h('div.server', h('span.version', {title: status.version}, status.version), h('span', `up ${since(status.started)}`)),
      h('div.actions',
        h('button.small', {type: 'button', onclick: switchTheme, 'aria-label': 'Theme'}, icon('theme'), h('span.roomy', 'Theme')),
        session.user && button('Sign out', signOut, {class: 'small', title: `Signed in as ${session.user}`}))));
}

function channelChoice(page) {
  const onchange = event => location.hash = address([event.target.value, page.section]);
  return h('label.channel', h('span.roomy', 'Channel'), h('select', {key: page.channel, 'aria-label': 'Channel', onchange},
    !page.summary && h('option', {selected: true, disabled: true}, 'Choose…'),
    page.status.channels.map(({name}) => h('option', {key: name, selected: name === page.channel}, name))));
}

function sectionLink(page, channel, name, {title, alarm}) {
  const [count, tone] = alarm?.(page) ?? [];
  return h('a', {href: address([channel, name]), 'aria-current': Boolean(page.summary) && name === page.section && 'page'},
    icon(name), title, count > 0 && badge(compact(count), tone));
}

function switchTheme() {
  const root = document.documentElement, system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  localStorage.theme = root.dataset.theme = (root.dataset.theme ?? system) === 'dark' ? 'light' : 'dark';
}

export function restoreTheme() {
  if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
}
