import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** The files that take half a minute or more. One that started last would leave the other workers with nothing to do. */
const LONGEST = [
  'controllers/member/member',
  'features/guards/holds',
  'features/rollouts/rollouts',
  'tools/query/plan',
  'cache/types',
  'controllers/transport/wrap',
  'tools/membership/join',
  'features/envelopes/envelopes',
  'features/overrides/overrides',
  'features/addons/lifecycle',
  'features/status/return',
  'features/health/health',
  'features/dependencies/dependencies',
  'verify/faults',
  'features/addons/install',
  'cli/hub-up',
  'cli/demo',
  'differential/differential',
  'features/guards/guards',
  'verify/invariants',
  'tools/backup/new-hub',
  'cluster/replicas',
  'deploy/install',
  'verify/faults-restart',
  'features/status/stale',
  'features/resources/resources',
  'controllers/policy/resolve',
  'features/restore/restore',
  'tools/admission/certificates',
  'kube/reflector',
  'kube/client',
];

/** Vitest would go by the size of each file, unless it has the times of an earlier run. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const longest = LONGEST.flatMap((name) => files.filter(({ moduleId }) => moduleId.endsWith(`/${name}.test.ts`)));
    return [...longest, ...(await super.sort(files.filter((file) => !longest.includes(file))))];
  }
}
