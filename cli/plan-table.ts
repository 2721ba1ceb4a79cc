import { describe, refTo } from '../src/api/identity.js';
import type { Change, Move } from '../src/tools/query/plan/change.js';
import type { FieldDiff } from '../src/tools/query/plan/diff.js';
import type { Plan } from '../src/tools/query/plan/plan.js';
import type { PlannedRollout } from '../src/tools/query/plan/rollouts.js';
import { describeEffect } from '../src/tools/query/removal.js';
import { obtain } from '../src/util/collections.js';
import { stringifyJson } from '../src/util/json.js';
import { count, someOf } from '../src/util/text.js';
import { oneLine } from './one-line.js';
import { paint, type Colour } from './output.js';
import { gatesOf } from './rollout/stages.js';

const DIFF_LINES_SHOWN = 100;
const CLUSTERS_SHOWN = 10;
const LINE_LENGTH = 500;
const INDENT = '      ';
export const ACTIONS: Record<Change['action'], { sign: string; colour: Colour }> = {
  add: { sign: '+', colour: 'green' },
  update: { sign: '~', colour: 'yellow' },
  remove: { sign: '-', colour: 'red' },
};
const HIDDEN = { add: 'added', replace: 'changed', remove: 'removed' };

/** A plan for people. Its changes come sorted by cluster. */
export function linesOf({ changes, moves = [], rollouts = [], pruned = [] }: Plan): string[] {
  const deleted = pruned.map((object) => paint('red', `  - ${nameOf(object)}`));
  const sections = [
    deleted.length > 0 ? [paint('bold', 'Pruned from the hub:'), ...deleted] : [],
    changeLines(changes),
    moveLines(moves),
    ...rollouts.map(rolloutLines),
  ];
  return [...sections.flatMap((lines) => (lines.length > 0 ? [...lines, ''] : [])), summaryOf(changes)];
}

function changeLines(changes: readonly Change[]): string[] {
  const firstSeenOn = new Map<string, string>();
  return changes.flatMap((change, index) => {
    const { cluster, action, takeover, blocked, dependencyOf, diff = [] } = change;
    const { sign, colour } = ACTIONS[action];
    const marks = [describeEffect(change), takeover && 'takes over the existing object', blocked && 'would not arrive'];
    const needed = dependencyOf && `${action === 'remove' ? 'no longer ' : ''}needed by ${someOf(dependencyOf)}`;
    const remark = oneLine([needed, marks.filter(Boolean).join(', but ')].filter(Boolean).join('; '));
    const heading = cluster === changes[index - 1]?.cluster ? [] : [paint('bold', oneLine(cluster))];
    const lines = [...heading, paint(colour, `  ${sign} ${nameOf(change)}${remark && ` (${remark})`}`)];
    if (diff.length === 0) return lines;
    const first = obtain(firstSeenOn, `${nameOf(change)} ${stringifyJson(diff)}`, () => cluster);
    return [...lines, ...(first === cluster ? diffLines(diff) : [`${INDENT}as on ${oneLine(first)}`])];
  });
}

export function diffLines(diff: readonly FieldDiff[]): string[] {
  const lines = diff.flatMap(fieldLines);
  const shown = lines
    .slice(0, DIFF_LINES_SHOWN)
    .map((line) => oneLine(line.length > LINE_LENGTH ? `${line.slice(0, LINE_LENGTH)}… (-o json has the rest)` : line));
  if (lines.length > shown.length) shown.push(`and ${count(lines.length - shown.length, 'more line')}; see -o json`);
  return shown.map((line) => INDENT + line);
}

function fieldLines({ path, op, before, after, hidden }: FieldDiff): string[] {
  if (hidden) return [`${path}: ${HIDDEN[op]} (value hidden)`];
  if (typeof before === 'string' && typeof after === 'string' && (before + after).includes('\n')) {
    return [`${path}:`, ...changedLines(before.split('\n'), after.split('\n'))];
  }
  const [was, will] = [before, after].map((value) => (value === undefined ? '(none)' : stringifyJson(value)));
  return [`${path}: ${was} -> ${will}`];
}

/** The lines of a text that go and come, each with its number. After a difference it resumes at the nearer match. */
function changedLines(before: readonly string[], after: readonly string[]): string[] {
  const distance = (lines: readonly string[], from: number, line: string | undefined): number => {
    const found = line === undefined ? -1 : lines.slice(from, from + DIFF_LINES_SHOWN).indexOf(line);
    return found < 0 ? Infinity : found;
  };
  const lines: string[] = [];
  for (let old = 0, next = 0; old < before.length || next < after.length;) {
    const [ifRemoved, ifAdded] = [distance(before, old, after[next]), distance(after, next, before[old])];
    if (ifRemoved === 0) {
      [old, next] = [old + 1, next + 1];
      continue;
    }
    if (old < before.length && ifRemoved <= ifAdded) lines.push(`| -${old + 1}: ${before[old++]}`);
    if (next < after.length && ifAdded <= ifRemoved) lines.push(`| +${next + 1}: ${after[next++]}`);
  }
  return lines;
}

function moveLines(moves: readonly Move[]): string[] {
  const byPolicies = new Map<string, Set<string>>();
  for (const move of moves) {
    const heading = `Policy ${move.to.join(', ')} takes over from ${move.from.join(', ')}, with no removal`;
    obtain(byPolicies, heading, () => new Set()).add(nameOf(move));
  }
  return [...byPolicies].map(([heading, objects]) => oneLine(`${heading}: ${someOf([...objects])}.`));
}

function rolloutLines({ policy, strategy, onFailure, stages }: PlannedRollout): string[] {
  const ending = onFailure === 'Rollback' ? 'is rolled back' : 'halts it';
  const lines = stages.map((stage, index) => {
    const { name, clusters, maxConcurrent } = stage;
    const terms = [gatesOf(stage), maxConcurrent < clusters.length && `${maxConcurrent} at a time`].filter(Boolean);
    const where =
      clusters.length === 0
        ? 'no cluster'
        : `${someOf(clusters, CLUSTERS_SHOWN)}${terms.length > 0 ? ` (${terms.join(', ')})` : ''}`;
    return `  ${oneLine(`${index + 1}. ${name}: ${where}`)}`;
  });
  return [
    paint(
      'bold',
      oneLine(`Policy ${policy} rolls out in stages, by RolloutStrategy ${strategy}; a failure ${ending}:`),
    ),
    ...lines,
  ];
}

function summaryOf(changes: readonly Change[]): string {
  if (changes.length === 0) return 'No cluster would change.';
  const takeovers = changes.filter(({ takeover }) => takeover).length;
  const totals = Object.keys(ACTIONS).map((action) => {
    const total = `${changes.filter((each) => each.action === action).length} to ${action}`;
    return action === 'add' && takeovers > 0 ? `${total} (${count(takeovers, 'takeover')})` : total;
  });
  return `${totals.join(', ')}, on ${count(new Set(changes.map(({ cluster }) => cluster)).size, 'cluster')}.`;
}

function nameOf(object: Pick<Change, 'group' | 'resource' | 'namespace' | 'name'>): string {
  return oneLine(describe(refTo(object, object.namespace, object.name)));
}
