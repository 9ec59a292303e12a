// The first commands to run, for a channel that has had no message.

import {session} from '../api.js';
import {toast} from '../dialog.js';
import {h} from '../dom.js';
import {button, card} from '../parts.js';

const firstMessage = `'{"_dest":"hello","n":1}'`;

const shellWord = word => /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

// credentials returns what a command needs to be the user who is signed in.
function credentials({users}) {
  if (session.byToken) return {flags: '', curl: ' -H "Authorization: Bearer $CALLSIGN_TOKEN"', advice: 'Put a token in CALLSIGN_TOKEN first.'};
  if (session.user) return {flags: ` --user ${shellWord(session.user)}`, curl: ` -u ${shellWord(session.user)}`, advice: 'Put your password in CALLSIGN_PASSWORD first.'};
  return {flags: '', curl: '', advice: users && 'Add your certificate to each, with --cert.'};
}

function command(line) {
  const copy = () => navigator.clipboard.writeText(line).then(() => toast('Copied.', 'good'), () => toast('The browser does not allow copying.', 'bad'));
  return h('div.command', h('code', line), Boolean(navigator.clipboard) && button('Copy', copy, {class: 'small'}));
}

const channelURL = page => new URL(encodeURIComponent(page.channel), document.baseURI).href;

// serverFlags returns what takes a command to this page's channel.
export const serverFlags = page => `--url ${shellWord(channelURL(page).replace(/^http/, 'ws'))}${credentials(page.status).flags}`;

export function welcome(page) {
  const url = channelURL(page), server = serverFlags(page), {curl, advice} = credentials(page.status);
  return card('Send a first message', advice && h('span.faint', advice), h('ol.steps',
    h('li', h('p', 'Subscribe in one terminal.'), command(`callsign sub ${server}`)),
    h('li', h('p', 'Publish in another.'), command(`callsign pub ${server} ${firstMessage}`)),
    h('li', h('p', 'Publish from any language over HTTP, or ', h('a', {href: page.link('messages')}, 'from this console'), '.'),
      command(`curl${curl} ${shellWord(url + '/v1/publish')} -d ${firstMessage}`))));
}
