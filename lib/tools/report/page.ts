// The report as one page, which has no scripts and loads nothing.
import { describeLayout, type PoolConfig } from '../../native/options';
import { formatCount, formatSize } from '../../base/size';
import { caveatOf } from '../trace/replay';
import { describeLine } from '../trace/trace';
import { markup, type Html } from './html';
import { LANE_COLOURS, lanes } from './lanes';
import { FREE, paletteOf } from './palette';
import { poolMap } from './pool-map';
import { STYLE } from './style';
import type { Survey } from './survey';
import { refusalsTable, topTables } from './tables';
import { timeline, TIMELINE_COLOURS } from './timeline';

const HATCH = 'repeating-linear-gradient(135deg,#59636e 0 3px,#fff 3px 4.5px)';

function settingsLine(config: PoolConfig): string {
  return [
    `limit ${formatSize(config.limit)}`,
    config.reserve > 0 && `reserve ${formatSize(config.reserve)}`,
    describeLayout(config),
    config.maxSplitSize !== null && `maxSplitSize ${formatSize(config.maxSplitSize)}`,
    `bucketsPerAlloc ${config.bucketsPerAlloc}`,
  ]
    .filter(Boolean)
    .join(' · ');
}

function figures(survey: Survey): Html {
  const result = survey.failure
    ? markup`<span class="bad">Out of memory</span>`
    : markup`<span class="good">Completed</span>`;
  const items: [string, Html | string][] = [
    ['Replay', result],
    ['Peak live', formatSize(survey.peakRequestedBytes)],
    ['Peak reserved', formatSize(survey.peakReservedBytes)],
    ['Allocations and frees', formatCount(survey.events)],
    ['Driver calls', formatCount(survey.driverCalls)],
  ];
  return markup`<dl>${items.map(([name, value]) => markup`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

function heading(title: string, legend: [label: string, colour: string][]): Html {
  const keys = legend.map(
    ([label, colour]) => markup`<span><i style="background:${colour}"></i>${label}</span>`,
  );
  return markup`<div class="heading"><h2>${title}</h2><div class="legend">${keys}</div></div>`;
}

/** "at its peak", or the like. */
export function describeMoment({ trace, moment: { kind, request } }: Survey): string {
  if (!request) return 'at its peak';
  const what = kind === 'failure' ? 'did not fit' : 'was refused';
  return `when ${formatSize(request.bytes)} ${what} (${describeLine(trace, request.line)})`;
}

export function renderPage(name: string, survey: Survey): string {
  const { trace, failure, config, map, holdings } = survey;
  const { liveBytes, reservedBytes } = holdings;
  const palette = paletteOf(holdings);
  const { live, reserved, unreached } = TIMELINE_COLOURS;
  const courseLegend = Object.entries({
    live,
    reserved,
    ...(failure && { 'not reached': unreached }),
    ...(trace.models.length > 0 && LANE_COLOURS),
  });
  const failureSection =
    failure &&
    markup`<section id="failure"><h2>Why it failed</h2><p>${failure.error.message}</p><p class="note">${caveatOf(failure)}</p></section>`;
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${name}: vrampool report</title>
<style>${STYLE}</style>
<main>
<header><h1>${name}</h1><p class="note">Replayed by vrampool on a simulated device: ${settingsLine(config)}</p></header>
${figures(survey)}
${failureSection}
<section>${heading('Memory over time', courseLegend)}
<div class="scroll">${timeline(survey)}${lanes(survey)}</div></section>
<section>${heading(`The pool ${describeMoment(survey)}`, [...palette.legend, ['stitched', HATCH], ['free', FREE]])}
<p class="note">${formatSize(liveBytes)} live of ${formatSize(reservedBytes)} reserved, in address order. Point at a block for its details.</p>
<div class="scroll">${poolMap(map, reservedBytes, palette)}</div></section>
${topTables(holdings, palette)}
${refusalsTable(survey)}
</main>
</html>
`.source;
}
