import { leaveCluster } from '../src/membership/leave.js';
import { count } from '../src/runtime/text.js';
import type { LeaveFlags } from './membership-flags.js';
import { oneLine } from './one-line.js';

export async function leave(name: string, flags: LeaveFlags): Promise<void> {
  const { clusterKubeconfig, clusterContext } = flags;
  const undeleted = await leaveCluster({
    name,
    its: { path: flags.itsKubeconfig, context: flags.itsContext },
    cluster: clusterKubeconfig || clusterContext ? { path: clusterKubeconfig, context: clusterContext } : undefined,
    deleteWorkloads: flags.deleteWorkloads,
    timeoutMs: flags.timeout,
    say: (line) => process.stdout.write(`${oneLine(line)}\n`),
  });
  if (undeleted.length === 0) return;
  throw new Error(
    `${name} has left with ${count(undeleted.length, 'object')} not deleted. ` +
      'If the cluster still exists, delete those named above by hand.',
  );
}
