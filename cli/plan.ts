import { Observer } from '../src/tools/query/observer.js';
import { readKustomization } from '../src/tools/query/plan/kustomize.js';
import { plan as planInputs, type Plan } from '../src/tools/query/plan/plan.js';
import { selectInputs } from '../src/tools/query/plan/selector.js';
import { PlanError, readInputs } from '../src/tools/query/plan/sources.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { namespaceFrom } from './namespace.js';
import { printData, printLines, warn, warnOfErrors, withActivity, type Format } from './output.js';
import { linesOf } from './plan-table.js';

export interface PlanFlags extends HubFlags {
  filename?: string[];
  recursive?: boolean;
  kustomize?: string;
  namespace?: string;
  selector?: string;
  prune?: boolean;
  pruneAllowlist?: string[];
  serverDryRun?: boolean;
  hubOnly?: boolean;
  maxSizeWrapped: number;
  output: Format;
}

/** Resolves to the exit code of `kubectl diff`: 0 for no change, 1 for changes, 2 for an error. */
export async function plan(flags: PlanFlags): Promise<number> {
  let result: Plan;
  try {
    result = await planFiles(flags);
  } catch (error) {
    if (!(error instanceof PlanError)) throw error;
    warnOfErrors(error.lines);
    return 2;
  }
  if (flags.output === 'table') {
    for (const warning of result.warnings) warn(`warning: ${warning}`);
    printLines(linesOf(result));
  } else {
    printData(flags.output, result);
  }
  return result.changes.length > 0 ? 1 : 0;
}

async function planFiles(flags: PlanFlags): Promise<Plan> {
  const { filename = [], recursive = false, kustomize, selector, serverDryRun, hubOnly, maxSizeWrapped } = flags;
  const all = await (kustomize ? readKustomization(kustomize) : readInputs(filename, recursive, process.stdin));
  const { inputs, warnings } = selector ? selectInputs(all, selector) : { inputs: all, warnings: [] as string[] };
  const pruning = flags.prune && selector ? { selector, allowlist: flags.pruneAllowlist } : undefined;
  const result = await withServers(flags, async (servers) => {
    const namespacing = { namespace: await namespaceFrom(flags), enforced: Boolean(flags.namespace) };
    const options = { namespacing, pruning, serverDryRun, hubOnly, maxSizeWrapped };
    return withActivity(async (onActivity) => {
      const observer = await Observer.open(servers, { onActivity, onWarning: (warning) => warnings.push(warning) });
      return planInputs(observer, inputs, options);
    });
  });
  return { ...result, warnings: [...warnings, ...result.warnings] };
}
