import { figure, type Row } from './report.js';

const [WIDTH, LEFT, RIGHT, TOP, LINE] = [1060, 520, 90, 56, 26];
const [OURS, THEIRS] = ['#1f6fd0', '#d9730d'];

const escaped = (text: string) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const label = (x: number, y: number, text: string, more = '') =>
  `<text x="${x.toFixed(0)}" y="${y}" ${more}>${escaped(text)}</text>`;
const dot = (x: number, y: number, colour: string) => `<circle cx="${x.toFixed(1)}" cy="${y}" r="5" fill="${colour}"/>`;

/** Each time that was compared with a floor's or a peer's, as two dots on a logarithmic axis. */
export function plotOf(rows: Row[]): string {
  const compared = rows.flatMap(({ bars, ...row }) =>
    bars?.unit === 'ms' && /, against \D/.test(row.what) ? [{ ...row, ...bars }] : [],
  );
  const powers = [10, 100, ...compared.flatMap(({ ours, theirs }) => [ours, theirs])].map(Math.log10);
  const [least, most] = [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))];
  const xOf = (ms: number) => LEFT + ((Math.log10(ms) - least) / (most - least)) * (WIDTH - LEFT - RIGHT - 20);
  const bottom = TOP + compared.length * LINE;
  const axis = Array.from({ length: most - least + 1 }, (_, step) => {
    const ms = 10 ** (least + step);
    const text = ms < 1000 ? `${ms} ms` : `${figure(ms / 1000)} s`;
    const line = `<path d="M${xOf(ms).toFixed(1)} ${TOP - 14}V${bottom - 8}" stroke="#ddd"/>`;
    return line + label(xOf(ms), bottom + 8, text, 'text-anchor="middle"');
  });
  const lines = compared.map(({ what, ours, theirs, ratio = '', met }, index) => {
    const y = TOP + index * LINE;
    const tone = met === false ? 'fill="#c22" font-weight="bold"' : '';
    return [
      label(LEFT - 14, y + 4, met === false ? `${what} (missed)` : what, `text-anchor="end" ${tone}`),
      `<path d="M${xOf(ours).toFixed(1)} ${y}H${xOf(theirs).toFixed(1)}" stroke="#999" stroke-width="2"/>`,
      dot(xOf(theirs), y, THEIRS),
      dot(xOf(ours), y, OURS),
      label(WIDTH - 10, y + 4, ratio, `text-anchor="end" ${tone}`),
    ].join('');
  });
  const legend = [
    dot(LEFT, 18, OURS) + label(LEFT + 10, 22, 'Bindery'),
    dot(LEFT + 90, 18, THEIRS) + label(LEFT + 100, 22, 'The floor or the peer (medians; left is faster)'),
  ];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 24}" font-family="sans-serif" font-size="12" fill="#222">`,
    '<title>Median times of Bindery, the floors and the peers</title>',
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...legend,
    ...axis,
    ...lines,
    '</svg>\n',
  ].join('\n');
}
