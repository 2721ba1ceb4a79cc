import {
  readDifference,
  readHistory,
  type RevisionChange,
  type RevisionItem,
} from '../../src/tools/query/rollout/history.js';
import { someOf } from '../../src/util/text.js';
import { withServers, type HubFlags } from '../hub-flags.js';
import { oneLine } from '../one-line.js';
import { paint, printData, printLines, table, type Format } from '../output.js';
import { ACTIONS, diffLines } from '../plan-table.js';

export interface HistoryFlags extends HubFlags {
  revision?: string;
  output: Format;
}

export interface DiffFlags extends HubFlags {
  from?: string;
  to?: string;
  output: Format;
}

export async function history(policy: string, flags: HistoryFlags): Promise<void> {
  const items = await withServers(flags, ({ wds }) => readHistory(wds, policy, flags.revision));
  if (flags.output !== 'table') return printData(flags.output, { policy, items });
  if (flags.revision !== undefined) return printLines(items.flatMap(detailLines));
  const rows = items.map((item) => {
    const { number, revision, time, changes, unknown } = item;
    const changed = changes && someOf(changes.map(({ action, object }) => `${ACTIONS[action].sign} ${object}`));
    return [String(number), revision, time, outcomeOf(item), changed ?? `not known: ${unknown}`];
  });
  process.stdout.write(table(['REVISION', 'NAME', 'TIME', 'OUTCOME', 'CHANGES'], rows));
}

/** Resolves to the exit code of `kubectl diff`: 0 for no difference, and 1 for some. */
export async function diff(policy: string, flags: DiffFlags): Promise<number> {
  const difference = await withServers(flags, ({ wds }) => readDifference(wds, policy, flags));
  const { from, to, changes } = difference;
  const heading = from === null ? `Revision ${to}, before which none has completed:` : `From ${from} to ${to}:`;
  if (flags.output !== 'table') printData(flags.output, difference);
  else if (changes.length === 0) printLines([oneLine(`${heading} no difference.`)]);
  else printLines([paint('bold', oneLine(heading)), ...changes.flatMap(changeLines)]);
  return changes.length > 0 ? 1 : 0;
}

function outcomeOf({ outcome, current, stable }: RevisionItem): string {
  const marks = [current && 'current', stable && 'stable'].filter(Boolean);
  return marks.length > 0 ? `${outcome} (${marks.join(', ')})` : outcome;
}

function detailLines(item: RevisionItem): string[] {
  const { revision, time, attempts, changedFrom, changes, unknown } = item;
  const tries = attempts.map(({ startedAt, endedAt = 'now', outcome, message }) => {
    return `  ${oneLine(`${startedAt} to ${endedAt}: ${outcome}. ${message ?? ''}`)}`;
  });
  const heading = changes
    ? `Changes${changedFrom ? ` from ${changedFrom}` : ''}:`
    : `Its changes are not known. ${unknown}`;
  return [
    paint('bold', oneLine(`Revision ${revision}, of ${time}: ${outcomeOf(item)}`)),
    ...tries,
    oneLine(heading),
    ...(changes ?? []).flatMap(changeLines),
  ];
}

function changeLines({ action, object, diff: fields }: RevisionChange): string[] {
  const { sign, colour } = ACTIONS[action];
  const remark = fields?.length === 0 ? ' (created anew, or selected in another way)' : '';
  return [paint(colour, `  ${sign} ${oneLine(object)}${remark}`), ...diffLines(fields ?? [])];
}
