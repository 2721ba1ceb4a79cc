import { leaveCluster } from '../src/tools/membership/leave.js';
import { count } from '../src/util/text.js';
import { optionalSource } from './hub-flags.js';
import type { LeaveFlags } from './membership-flags.js';
import { say } from './output.js';

export async function leave(name: string, flags: LeaveFlags): Promise<void> {
  const undeleted = await leaveCluster({
    name,
    its: { path: flags.itsKubeconfig, context: flags.itsContext },
    cluster: optionalSource(flags.clusterKubeconfig, flags.clusterContext),
    deleteWorkloads: flags.deleteWorkloads,
    timeoutMs: flags.timeout,
    say,
  });
  if (undeleted.length === 0) return;
  throw new Error(
    `${name} has left with ${count(undeleted.length, 'object')} not deleted. ` +
      'If the cluster still exists, delete those named above by hand.',
  );
}
