import { joinCluster } from '../src/tools/membership/join.js';
import { optionalSource } from './hub-flags.js';
import type { JoinFlags } from './membership-flags.js';
import { say } from './output.js';

export async function join(name: string, flags: JoinFlags): Promise<void> {
  await joinCluster({
    name,
    its: { path: flags.itsKubeconfig, context: flags.itsContext },
    wds: optionalSource(flags.wdsKubeconfig, flags.wdsContext),
    cluster: { path: flags.clusterKubeconfig, context: flags.clusterContext },
    clusterServer: flags.clusterServer,
    labels: flags.label,
    clusterRole: flags.clusterRole,
    namespaces: flags.namespaces,
    tokenDurationMs: flags.tokenDuration,
    replace: flags.replace,
    removeAccounts: flags.removeAccount,
    say,
  });
  say(`${name} has joined. While "bindery run" is running, "kubectl get managedcluster ${name}" shows it available.`);
  say('Next, select it by its labels in the clusterSelectors of a BindingPolicy.');
}
