// Streams of Server-Sent Events. They come over a WebSocket, because a browser keeps only six
// plain connections to a server for all its tabs, and each stream would hold one.

import {Failure, refusal, request, session, withQuery} from './api.js';
import {renewIfDue} from './issuer.js';

const retryAfter = 1000;

// followStream reads a stream, and opens it again whenever it breaks, until signal is aborted.
// It throws if the server refuses it, or if a handler throws.
//
//   query()         returns the parameters for the next attempt
//   onOpen()        is called when one has succeeded,
//   onEvents(list)  with its events, many at a time, and
//   onBreak()       when it has ended or failed
export async function followStream(path, signal, {query, onOpen, onEvents, onBreak}) {
  while (!signal.aborted) {
    await renewIfDue(); // a stream ends with its token, also in a hidden tab
    if (signal.aborted) return;
    const url = new URL(withQuery(path, query()), document.baseURI), reader = {onOpen, onText: eventParser(onEvents)};
    try {
      const connected = await readSocket(url, signal, reader);
      if (!connected && !signal.aborted) await readResponse(url, signal, reader); // a proxy may pass no WebSockets
    } catch (error) {
      if (!(error instanceof Failure) || error.status < 500) throw error;
    }
    if (signal.aborted) return;
    onBreak();
    await new Promise(done => setTimeout(done, retryAfter));
  }
}

// readSocket resolves, once the socket has closed, to whether it had opened.
function readSocket(url, signal, {onOpen, onText}) {
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(url.href.replace(/^http/, 'ws'), 'events.callsign'), decoder = new TextDecoder();
    const close = () => socket.close();
    let opened = false, status, refusalText = '';
    const receive = data => {
      if (!status) {
        status = Number(data);
        if (status === 200) onOpen();
      } else if (status === 200) {
        onText(decoder.decode(data, {stream: true}));
      } else {
        refusalText += decoder.decode(data, {stream: true});
      }
    };
    socket.binaryType = 'arraybuffer';
    socket.onopen = () => {
      opened = true;
      socket.send(session.authorization);
    };
    socket.onmessage = event => {
      try {
        receive(event.data);
      } catch (error) {
        close();
        reject(error);
      }
    };
    socket.onclose = () => {
      signal.removeEventListener('abort', close);
      if (status > 200 && !signal.aborted) reject(refusal(status, refusalText));
      else resolve(opened);
    };
    signal.addEventListener('abort', close);
  });
}

async function readResponse(url, signal, {onOpen, onText}) {
  const broken = () => { throw new Failure('the stream broke'); };
  const response = await request(url, {signal}).catch(broken);
  if (!response.ok) throw refusal(response.status, await response.text().catch(broken));
  onOpen();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let read; !(read = await reader.read().catch(broken)).done;) onText(read.value);
  } finally {
    reader.cancel().catch(() => {}); // it may have broken already
  }
}

// eventParser returns a function that takes a stream's text in any pieces. An event is an
// object of its fields. The one that announces the end is left out: if the cause lasts,
// the next attempt is refused with it.
function eventParser(onEvents) {
  let partial = '', event = {};
  return text => {
    const lines = (partial + text).split('\n'), events = [];
    partial = lines.pop();
    for (const line of lines) {
      const colon = line.indexOf(': ');
      if (colon > 0) event[line.slice(0, colon)] = line.slice(colon + 2);
      if (line) continue;
      if (event.event !== 'end') events.push(event);
      event = {};
    }
    onEvents(events);
  };
}
