import { describe, refTo } from '../src/api/identity.js';
import { Observer } from '../src/tools/query/observer.js';
import type { Change } from '../src/tools/query/plan/compare.js';
import { plan as planInputs, type Plan } from '../src/tools/query/plan/plan.js';
import { PlanError, readInputs } from '../src/tools/query/plan/sources.js';
import { describeEffect } from '../src/tools/query/removal.js';
import { count } from '../src/util/text.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { namespaceFrom } from './namespace.js';
import { oneLine } from './one-line.js';
import { paint, printData, printLines, warn, withActivity, type Colour, type Format } from './output.js';

const ERRORS_SHOWN = 50;
const ACTIONS: Record<Change['action'], { sign: string; colour: Colour }> = {
  add: { sign: '+', colour: 'green' },
  update: { sign: '~', colour: 'yellow' },
  remove: { sign: '-', colour: 'red' },
};

export interface PlanFlags extends HubFlags {
  filename: string[];
  recursive?: boolean;
  namespace?: string;
  output: Format;
}

/** Resolves to the exit code of `kubectl diff`: 0 for no change, 1 for changes, 2 for an error. */
export async function plan(flags: PlanFlags): Promise<number> {
  let result: Plan;
  try {
    result = await planFiles(flags);
  } catch (error) {
    if (!(error instanceof PlanError)) throw error;
    error.lines.slice(0, ERRORS_SHOWN).forEach(warn);
    if (error.lines.length > ERRORS_SHOWN) warn(`and ${error.lines.length - ERRORS_SHOWN} more`);
    return 2;
  }
  if (flags.output === 'table') {
    for (const warning of result.warnings) warn(`warning: ${warning}`);
    printLines(linesOf(result.changes));
  } else {
    printData(flags.output, result);
  }
  return result.changes.length > 0 ? 1 : 0;
}

async function planFiles(flags: PlanFlags): Promise<Plan> {
  const inputs = await readInputs(flags.filename, flags.recursive ?? false, process.stdin);
  return withServers(flags, async (servers) => {
    const namespacing = { namespace: await namespaceFrom(flags), enforced: Boolean(flags.namespace) };
    return withActivity(async (onActivity) =>
      planInputs(await Observer.open(servers, { onActivity }), inputs, namespacing),
    );
  });
}

/** The changes come sorted by cluster. */
function linesOf(changes: readonly Change[]): string[] {
  if (changes.length === 0) return ['No cluster would change.'];
  const lines = changes.flatMap((change, index) => {
    const { sign, colour } = ACTIONS[change.action];
    const effect = describeEffect(change);
    const object = oneLine(describe(refTo(change, change.namespace, change.name)));
    const line = paint(colour, `  ${sign} ${object}${effect && ` (${effect})`}`);
    return change.cluster === changes[index - 1]?.cluster ? [line] : [paint('bold', oneLine(change.cluster)), line];
  });
  const totalOf = (action: string): string => `${changes.filter((each) => each.action === action).length} to ${action}`;
  const totals = Object.keys(ACTIONS).map(totalOf);
  const clusters = new Set(changes.map(({ cluster }) => cluster));
  return [...lines, '', `${totals.join(', ')}, on ${count(clusters.size, 'cluster')}.`];
}
