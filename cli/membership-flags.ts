import { InvalidArgumentError, type Option } from 'commander';
import { booleanFlag, durationFlag, flag, parseList } from './flags.js';

interface SharedFlags {
  itsKubeconfig?: string;
  itsContext?: string;
  clusterKubeconfig?: string;
  clusterContext?: string;
}

export interface JoinFlags extends SharedFlags {
  clusterKubeconfig: string;
  wdsKubeconfig?: string;
  wdsContext?: string;
  clusterServer?: string;
  label?: Record<string, string>;
  clusterRole?: string;
  namespaces?: string[];
  tokenDuration?: number;
  replace?: boolean;
  removeAccount?: string[];
}

export interface LeaveFlags extends SharedFlags {
  deleteWorkloads?: boolean;
  timeout?: number;
}

export function joinFlags(): Option[] {
  return [
    ...itsFlags(),
    flag(
      '--cluster-kubeconfig <file>',
      "an administrator's way to the cluster; its credentials are not stored",
      parsePath,
    ).makeOptionMandatory(),
    contextFlag('cluster'),
    flag('--wds-kubeconfig <file>', 'a separate WDS, so that it is refused as a member'),
    contextFlag('wds'),
    flag('--cluster-server <url>', "the address by which the controller reaches it; without it, the kubeconfig's"),
    flag('--label <key=value>', 'a label for policies to select it by; repeat it, or use commas', addLabels),
    flag('--cluster-role <name>', "Bindery's rights on the cluster (default: cluster-admin)"),
    flag('--namespaces <list>', 'grant those rights only in these namespaces', addToList),
    durationFlag('--token-duration', 'the life of each token; at least 10m (default: 720h)'),
    booleanFlag('--replace', 'take the name from a pull member or another cluster, as after a rebuild'),
    flag('--remove-account <name>', 'remove the account of a hub that is gone; repeat it, or use commas', addToList),
  ];
}

export function leaveFlags(): Option[] {
  return [
    ...itsFlags(),
    booleanFlag('--delete-workloads', 'first have the controller delete what it created there'),
    durationFlag('--timeout', 'how long to wait for that (default: 1m)'),
    flag('--cluster-kubeconfig <file>', "an administrator's way to the cluster, to remove a narrowed account"),
    contextFlag('cluster'),
  ];
}

function itsFlags(): Option[] {
  return [
    flag('--its-kubeconfig <file>', "the server with clusters and mailboxes; without it, kubectl's, then in-cluster"),
    contextFlag('its'),
  ];
}

function contextFlag(server: string): Option {
  return flag(`--${server}-context <name>`, 'a context in that file; without it, the current one');
}

// An unset shell variable must not stand for whichever cluster kubectl happens to point at.
function parsePath(text: string): string {
  if (text === '') throw new InvalidArgumentError('Give the path of a kubeconfig.');
  return text;
}

function addToList(text: string, earlier: string[] = []): string[] {
  return [...new Set([...earlier, ...parseList(text)])];
}

function addLabels(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const labels = new Map(Object.entries(earlier));
  for (const pair of parseList(text)) {
    const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined) throw new InvalidArgumentError('Use KEY=VALUE.');
    if ((labels.get(key) ?? value) !== value) throw new InvalidArgumentError('Give each key one value.');
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}
