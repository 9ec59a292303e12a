// The pieces that views are made of.

import {h} from './dom.js';
import {exact} from './format.js';

const icons = {
  overview: 'M3 12h4l3-8 4 16 3-8h4',
  clients: 'M4 5h16v11H4zM9 20h6M12 16v4',
  durables: 'M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5',
  takeovers: 'M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4',
  disconnects: 'M10 4H5v16h5M15 8l4 4-4 4M19 12H9',
  messages: 'M21 3L10 14M21 3l-7 18-4-7-7-4z',
  delayed: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2',
  cluster: 'M9 3h6v6H9zM3 15h6v6H3zM15 15h6v6h-6zM12 9v3M6 15v-3h12v3',
  sessions: 'M5 19v.1M5 12a7 7 0 0 1 7 7M5 5a14 14 0 0 1 14 14',
  refusals: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM5.6 5.6l12.8 12.8',
  warning: 'M12 4l9 16H3zM12 10v4M12 17v.1',
  theme: 'M20 14a8 8 0 1 1-10-10 6.5 6.5 0 0 0 10 10z',
  arrow: 'M5 12h14M14 7l5 5-5 5',
};

export const icon = name => h('svg.icon', {viewBox: '0 0 24 24', 'aria-hidden': 'true'}, h('path', {d: icons[name]}));
export const badge = (label, tone) => h('span.badge', {'data-tone': tone}, label);
export const none = () => h('span.none', '–');
export const button = (label, onclick, options) => h('button', {type: 'button', onclick, key: label, ...options}, label);
export const brand = () => h('div.brand', h('img', {src: 'console/logo.svg', alt: '', width: 28, height: 28}), h('span', 'Callsign'));
export const state = (tone, ...words) => h('span.state', {'data-tone': tone}, words);
export const nameOrNone = name => name ? exact(name) : none();
export const clientLink = (page, name) => name ? h('a.name', {href: page.link('clients', name)}, exact(name)) : none();
export const notice = (tone, ...content) => h('p.notice', {'data-tone': tone}, icon('warning'), h('span', content));
export const empty = message => h('p.empty', message);

export const bar = (part, total) => h('svg.bar', {'aria-hidden': 'true'},
  h('rect', {width: '100%', height: '100%', rx: 3}),
  part > 0 && h('rect.filled', {width: `${Math.max(3, 100 * part / total)}%`, height: '100%', rx: 3}));

export const heading = (title, about, ...actions) => h('header.heading',
  h('div', h('h1', {tabindex: -1}, title), h('p', about)), h('div.actions', actions));

export const card = (title, tools, ...content) => h('section.card', {key: title},
  h('header', title && h('h2', title), tools), content);

export const tiles = (...figures) => h('dl.tiles', figures.filter(Boolean).map(([label, value, note]) =>
  h('div', h('dt', label), h('dd.figure', value), h('dd.note', note))));
