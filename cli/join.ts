import { joinCluster } from '../src/membership/join.js';
import type { JoinFlags } from './membership-flags.js';
import { oneLine } from './one-line.js';

export async function join(name: string, flags: JoinFlags): Promise<void> {
  const { wdsKubeconfig, wdsContext } = flags;
  const say = (line: string): void => void process.stdout.write(`${oneLine(line)}\n`);
  await joinCluster({
    name,
    its: { path: flags.itsKubeconfig, context: flags.itsContext },
    wds: wdsKubeconfig || wdsContext ? { path: wdsKubeconfig, context: wdsContext } : undefined,
    cluster: { path: flags.clusterKubeconfig, context: flags.clusterContext },
    clusterServer: flags.clusterServer,
    labels: flags.label,
    clusterRole: flags.clusterRole,
    namespaces: flags.namespaces,
    tokenDurationMs: flags.tokenDuration,
    replace: flags.replace,
    say,
  });
  say(`${name} has joined. While "bindery run" is running, "kubectl get managedcluster ${name}" shows it available.`);
  say('Next, select it by its labels in the clusterSelectors of a BindingPolicy.');
}
