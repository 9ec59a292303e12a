// A line chart of a channel's samples, to be read by pointer or by arrow keys.

import {h} from './dom.js';
import {clock, compact, rate} from './format.js';
import {card} from './parts.js';

const width = 1000, height = 200, gridLines = 4;
const shortestSpan = 60_000, longestGap = 10_000;

// ceiling returns a top for the axis that puts every grid line on a round number.
function ceiling(highest) {
  const least = Math.max(1, highest / gridLines);
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return gridLines * [1, 2, 3, 5, 10].map(n => n * magnitude).find(step => step >= least);
}

// runs splits samples where there is a gap, because the channel was down.
function runs(samples) {
  const all = [];
  samples.forEach((sample, i) => {
    if (i === 0 || sample.at - samples[i - 1].at > longestGap) all.push([]);
    all.at(-1).push(sample);
  });
  return all;
}

// chart returns a function that draws one. series are [label, field] pairs.
export function chart(page, title, series) {
  let picked; // the time that is pointed at
  return raw => {
    const samples = raw.map(sample => ({...sample, at: Date.parse(sample.time)}));
    const end = samples.at(-1)?.at ?? Date.now();
    const start = Math.min(samples[0]?.at ?? end, end - shortestSpan);
    const top = ceiling(Math.max(0, ...samples.flatMap(sample => series.map(([, field]) => sample[field]))));
    const x = sample => (width * (sample.at - start) / (end - start)).toFixed(1);
    const y = value => (height * (1 - value / top)).toFixed(1);
    const current = picked && samples.find(sample => sample.at >= picked) || samples.at(-1);
    const pointing = Boolean(picked && current);

    const pick = time => {
      picked = time;
      page.redraw();
    };
    const plot = h('svg.plot', {
      viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', tabindex: 0,
      'aria-label': `${title}; the arrow keys read earlier values`,
      onpointermove: event => {
        const box = event.currentTarget.getBoundingClientRect();
        pick(start + (end - start) * (event.clientX - box.left) / box.width);
      },
      onkeydown: event => {
        const neighbour = samples[samples.indexOf(current) + {ArrowLeft: -1, ArrowRight: 1}[event.key]];
        if (neighbour) pick(neighbour.at);
      },
      onpointerleave: () => pick(), onblur: () => setTimeout(pick),
    },
    Array.from({length: gridLines + 1}, (_, i) => h('line.grid', {x2: width, y1: i * height / gridLines, y2: i * height / gridLines})),
    series.map(([, field]) => runs(samples).map(run => {
      const d = 'M' + run.map(sample => `${x(sample)} ${y(sample[field])}`).join('L');
      return [h('path.area', {'data-series': field, d: `${d}V${height}H${x(run[0])}z`}), h('path.line', {'data-series': field, d})];
    })),
    pointing && h('line.cursor', {x1: x(current), x2: x(current), y2: height}));

    const legend = h('div.legend', pointing && h('time', clock(current.at)),
      series.map(([label, field]) => h('span', {'data-series': field}, label, h('b', pointing && rate(current[field])))));
    return card(title, legend, h('div.chart',
      h('div.values', Array.from({length: gridLines + 1}, (_, i) => h('span', compact(top * (1 - i / gridLines))))),
      plot,
      h('div.times', [start, (start + end) / 2, end].map(time => h('span', clock(time))))));
  };
}
