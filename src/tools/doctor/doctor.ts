import { compare } from '../../util/collections.js';
import { Results, type Check, type Finding } from './check.js';
import { backends } from './checks/backends.js';
import { envelopes } from './checks/envelopes.js';
import { helmSecrets } from './checks/helm-secrets.js';
import { hubPods } from './checks/hub-pods.js';
import { overrides } from './checks/overrides.js';
import { profiles } from './checks/profiles.js';
import { rights } from './checks/rights.js';
import { rollouts } from './checks/rollouts.js';
import { stranded } from './checks/stranded.js';
import { tokens } from './checks/tokens.js';
import { workloadControllers } from './checks/workload-controllers.js';
import type { Hub } from './hub.js';
import { CHECK_NAMES, type CheckName } from './names.js';

const CHECKS: Readonly<Record<CheckName, Check>> = {
  'workload-controllers': workloadControllers,
  backends,
  rights,
  tokens,
  stranded,
  'helm-secrets': helmSecrets,
  'hub-pods': hubPods,
  envelopes,
  profiles,
  overrides,
  rollouts,
};

/** `partial` has no finding and no error, but a note on something that it cannot tell. */
export type CheckState = 'ok' | 'partial' | 'error' | 'finding' | 'skipped';

interface Remark {
  readonly check: CheckName;
  readonly message: string;
}

export interface Report {
  readonly checks: { readonly name: CheckName; readonly state: CheckState; readonly checked: string }[];
  readonly findings: (Finding & { readonly check: CheckName })[];
  readonly errors: Remark[];
  readonly notes: Remark[];
}

export async function examine(hub: Hub, skipped: readonly CheckName[]): Promise<Report> {
  const runs = await Promise.all(
    CHECK_NAMES.map(async (check) => {
      const results = new Results();
      if (skipped.includes(check)) return { check, results, state: 'skipped' as const, checked: '' };
      const checked = (await results.attempt('The whole check', () => CHECKS[check](hub, results))) ?? '';
      return { check, results, state: stateOf(results), checked };
    }),
  );
  // Parts end in any order, and two runs should print the same.
  const remarks = (sort: 'errors' | 'notes'): Remark[] =>
    runs.flatMap(({ check, results }) => results[sort].toSorted().map((message) => ({ check, message })));
  const byObject = (a: Finding, b: Finding): number => compare(a.object, b.object) || compare(a.cause, b.cause);
  return {
    checks: runs.map(({ check, state, checked }) => ({ name: check, state, checked })),
    findings: runs.flatMap(({ check, results }) =>
      results.findings.toSorted(byObject).map((each) => ({ check, ...each })),
    ),
    errors: remarks('errors'),
    notes: remarks('notes'),
  };
}

function stateOf({ findings, errors, notes }: Results): CheckState {
  if (findings.length > 0) return 'finding';
  if (errors.length > 0) return 'error';
  return notes.length > 0 ? 'partial' : 'ok';
}
