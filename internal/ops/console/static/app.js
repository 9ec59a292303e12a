// Opening the page that the address names, and keeping it fresh.
//
// A view is a function that takes a page and returns {load, draw}: load fetches, and draw
// turns what it fetched into elements. Both run again every few seconds, and with
// worksWhileDown also while the page's channel is down.

import {redrawQuestion} from './actions.js';
import {address, readAddress, rememberScroll, restoreScroll, writeQuery} from './address.js';
import {channelAPI, getStatus, session} from './api.js';
import {closeDialog} from './dialog.js';
import {h, render} from './dom.js';
import {setServerTime, span, whyDown} from './format.js';
import {banner, restoreTheme, sidebar} from './frame.js';
import {renewIfDue, resumeSignIn} from './issuer.js';
import {sections} from './sections.js';
import {askToSignIn, isSigningIn} from './signin.js';
import {downChannel, missingChannel, missingItem} from './views/missing.js';

const refreshEvery = 2000, longestPause = 10_000;
const slowAfter = 2500; // a node waits two seconds for another's answer

const app = document.getElementById('app');
let status; // the server's last answer
let shown; // the page and its view
let problem; // why the last refresh failed, or that this one is slow
let pagesOpened = 0, round = 0, nextRefresh;

const busiestChannel = () => status.channels.toSorted((a, b) => b.connections - a.connections || b.stored - a.stored)[0]?.name ?? '';

function openPage() {
  const asked = readAddress(), {item, query} = asked;
  const channel = asked.channel || busiestChannel();
  const section = sections.has(asked.section) ? asked.section : 'overview';
  const steps = item ? [channel, section, item] : [channel, section], leaving = new AbortController();
  let drawing;
  const page = {
    channel, section, item, query, refresh, api: channelAPI(channel), left: leaving.signal,
    data: undefined, // what its view has loaded last
    link: (...rest) => address([channel, ...rest]),
    saveQuery: () => leaving.signal.aborted || writeQuery(steps, query),
    redraw: () => leaving.signal.aborted || draw(),
    redrawSoon: () => drawing ??= setTimeout(() => {
      drawing = undefined;
      page.redraw();
    }, 100),
    get status() { return status; },
    get summary() { return status.channels.find(c => c.name === channel); },
  };
  const {title, list, item: single} = sections.get(section);
  document.title = `${title} · ${channel} · Callsign`;
  shown = {page, steps, leaving, key: ++pagesOpened, view: (item && single || list)(page)};
}

function closePage() {
  shown?.leaving.abort();
  shown = undefined;
  closeDialog();
}

async function load({page, view}) {
  if (!page.summary) return undefined;
  if (page.summary.problem && !view.worksWhileDown) throw new Error(whyDown(page.summary));
  return view.load ? view.load() : {};
}

// A refresh that a later one has overtaken changes nothing.
async function refresh() {
  const mine = ++round, began = performance.now();
  clearTimeout(nextRefresh);
  const slowness = setInterval(() => {
    const waited = performance.now() - began;
    if (mine !== round || waited < slowAfter) return;
    problem = new Error(`the server has not answered for ${span(waited / 1000)}`);
    draw();
  }, 500);
  let answer, data, failure;
  try {
    await renewIfDue();
    answer = await getStatus();
    if (mine !== round) return;
    status = answer;
    setServerTime(status.time);
    if (!shown) openPage();
    data = await load(shown);
  } catch (error) {
    failure = error;
  } finally {
    clearInterval(slowness);
  }
  if (mine !== round) return;
  if (!answer && (failure.status === 401 || failure.status === 403)) return signInAgain(session.user && failure);
  problem = failure;
  if (shown && (!failure || isMissing(failure))) shown.page.data = data;
  draw();
  // A list that is costly to make is asked for less often.
  const pause = failure ? refreshEvery : Math.min(longestPause, Math.max(refreshEvery, 10 * (performance.now() - began)));
  nextRefresh = setTimeout(() => document.hidden || refresh(), pause);
}

// isMissing is for a refusal of what the address asks for, which trying again will not mend.
const isMissing = failure => Boolean(failure?.reply) && (failure.status === 404 || failure.status === 400);

function signInAgain(refusal) {
  closePage();
  askToSignIn(app, refusal, refresh);
}

function contentOf({page, view}) {
  if (!page.summary) return missingChannel(page);
  if (isMissing(problem)) return missingItem(page, problem);
  if (page.data) return view.draw(page.data);
  return page.summary.problem && downChannel(page);
}

function draw() {
  if (!shown) return render(app, h('main', banner(problem)));
  const {page, steps, key} = shown, content = contentOf(shown);
  const trouble = isMissing(problem) ? undefined : problem, stale = Boolean(trouble && page.data);
  render(app, sidebar(page, page.summary ? page.channel : busiestChannel()),
    h('main', {key, 'data-address': address(steps), 'data-stale': stale}, banner(trouble, stale, status.cluster), content));
  redrawQuestion();
  if (content && shown.focusOnArrival) arrive();
}

function arrive() {
  restoreScroll();
  app.querySelector(shown.focusOnArrival)?.focus({preventScroll: true});
  shown.focusOnArrival = undefined;
}

addEventListener('hashchange', () => {
  const inSidebar = document.activeElement.closest('aside');
  closePage();
  if (isSigningIn(app)) return;
  if (status) {
    openPage();
    shown.focusOnArrival = inSidebar ? 'aside:not(:focus-within) select' : 'main h1';
  }
  refresh();
});
addEventListener('actionend', () => shown && draw());
addEventListener('click', event => event.target.closest('a[href^="#"]') && rememberScroll(), {capture: true});
addEventListener('keydown', event => {
  const search = app.querySelector('input[type=search]');
  if (event.key === '/' && search && !event.target.closest('input, textarea, dialog')) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener('visibilitychange', () => document.hidden || isSigningIn(app) || refresh());

history.scrollRestoration = 'manual'; // the browser would scroll before the page has loaded
resumeSignIn().then(refresh, signInAgain);
restoreTheme();
