import {
  explain as explainObject,
  type ClusterPath,
  type Explanation,
  type PolicyVerdict,
} from '../src/tools/query/explain/explain.js';
import type { Stage } from '../src/tools/query/feature.js';
import { askAboutObject, type ObjectFlags } from './object-query.js';
import { oneLine } from './one-line.js';
import { paint, printData, printLines, warn, type Colour, type Format } from './output.js';

const NEAREST_SHOWN = 3;
const COLOURS: Record<Stage['state'], Colour> = {
  done: 'green',
  waiting: 'yellow',
  unknown: 'yellow',
  stopped: 'red',
  skipped: 'dim',
};

export interface ExplainFlags extends ObjectFlags {
  output: Format;
}

/** Resolves to the exit code, which is 1 if the hub has no such object. */
export async function explain(what: string, second: string | undefined, flags: ExplainFlags): Promise<number> {
  const explanation = await askAboutObject([what, second], flags, explainObject);
  const { object, summary, clusters } = explanation;
  if (flags.output !== 'table') printData(flags.output, explanation);
  else if (object.exists || clusters.length > 0) printLines(linesOf(explanation));
  if (object.exists) return 0;
  warn(`${summary} Check its name${object.namespace === '' ? '' : ' and --namespace'}.`);
  return 1;
}

function linesOf({ object, envelope, summary, policies, clusters, unknown }: Explanation): string[] {
  const selecting = policies.filter(({ selected }) => selected);
  const others = object.exists ? policies.filter(({ selected }) => !selected) : [];
  const hidden = others.length - NEAREST_SHOWN;
  const source = envelope === undefined ? [] : [`It is in Envelope ${oneLine(envelope)}.`];
  const sections = [
    [paint('bold', oneLine(summary)), ...source, ...unknown.map((gap) => paint('yellow', oneLine(gap)))],
    ...[...selecting, ...others.slice(0, NEAREST_SHOWN)].map(policyLines),
    ...(hidden > 0 ? [[`${hidden} more that do not select it are listed by -o yaml.`]] : []),
    ...clusters.map(pathLines),
  ];
  return sections.flatMap((lines, index) => (index === 0 ? lines : ['', ...lines]));
}

function policyLines({ name, selected, reasons, problems }: PolicyVerdict): string[] {
  return [
    `Policy ${oneLine(name)}: ${selected ? paint('green', 'selected') : 'not selected'}`,
    ...reasons.map((reason) => `  ${oneLine(reason)}`),
    ...problems.map((problem) => `  ${paint('yellow', oneLine(problem))}`),
  ];
}

function pathLines({ name, stages, stopsAt }: ClusterPath): string[] {
  return [
    `Cluster ${oneLine(name)}: ${stopsAt === null ? 'applied' : `stops at ${stopsAt}`}`,
    ...stages.map(
      ({ stage, state, message }) =>
        `  ${stage.padEnd(14)}${paint(COLOURS[state], state.padEnd(9))}${oneLine(message)}`,
    ),
  ];
}
