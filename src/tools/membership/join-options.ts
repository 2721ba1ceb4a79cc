import { isDnsLabel } from '../../api/identity.js';
import { PROPERTIES_NAMESPACE, SYSTEM_NAMESPACE } from '../../api/well-known.js';
import type { KubeconfigSource } from '../../kube/kubeconfig.js';
import type { Say } from '../../kube/requests.js';
import { LONGEST_TOKEN_MS, SHORTEST_TOKEN_MS } from '../../kube/token.js';
import { compileSelectors } from '../../model/policy/selector.js';
import { quote } from '../../util/text.js';
import { isAccountName } from './account.js';

const SPELLING = 'Use at most 63 lower-case letters, digits and "-", with a letter or digit at each end.';
const RESERVED = ['default', SYSTEM_NAMESPACE, PROPERTIES_NAMESPACE];

export interface JoinOptions {
  name: string;
  its: KubeconfigSource;
  /** Read only to refuse it as a member. */
  wds?: KubeconfigSource;
  cluster: KubeconfigSource & { path: string };
  /** The address by which the controller reaches the cluster, if not the kubeconfig's. */
  clusterServer?: string;
  labels?: Readonly<Record<string, string>>;
  clusterRole?: string;
  namespaces?: readonly string[];
  tokenDurationMs?: number;
  /** Takes the name from another cluster, or from a pull member. */
  replace?: boolean;
  /** Other hubs' accounts to take off the cluster, by name. */
  removeAccounts?: readonly string[];
  say?: Say;
}

export function checkName(name: string): void {
  if (!isDnsLabel(name)) {
    throw new Error(`${quote(name)} cannot name a member, since the name also becomes a namespace. ${SPELLING}`);
  }
  if (name.startsWith('kube-') || RESERVED.includes(name)) {
    throw new Error(`${quote(name)} cannot name a member, since that namespace has another use. Choose another name.`);
  }
}

export function checkJoinOptions(options: JoinOptions): void {
  const { labels, clusterRole, namespaces, clusterServer, tokenDurationMs = SHORTEST_TOKEN_MS } = options;
  checkName(options.name);
  const [problem] = compileSelectors([{ matchLabels: labels }], '').problems;
  if (problem !== undefined) throw new Error(`--label: ${problem.slice(problem.indexOf('"'))}`);
  if (clusterRole !== undefined && !/^(?!\.\.?$)[^/%]+$/.test(clusterRole)) {
    throw new Error(`--cluster-role: ${quote(clusterRole)} is not the name of a ClusterRole.`);
  }
  if (namespaces?.length === 0) throw new Error('--namespaces is empty. Name at least one, or leave the flag out.');
  const misspelt = namespaces?.find((namespace) => !isDnsLabel(namespace));
  if (misspelt !== undefined) throw new Error(`--namespaces: ${quote(misspelt)} is not a namespace. ${SPELLING}`);
  if (namespaces?.includes(SYSTEM_NAMESPACE)) {
    throw new Error(`--namespaces may not hold ${SYSTEM_NAMESPACE}, where every hub's account is. Leave it out.`);
  }
  if (!(tokenDurationMs >= SHORTEST_TOKEN_MS && tokenDurationMs <= LONGEST_TOKEN_MS)) {
    throw new Error('--token-duration is out of range. Kubernetes issues tokens for 10m at least, 2^32 s at most.');
  }
  const invalidAccount = options.removeAccounts?.find((account) => !isAccountName(account));
  if (invalidAccount !== undefined) {
    throw new Error(
      `--remove-account: ${quote(invalidAccount)} is not a hub's account. Give a name that bindery join printed.`,
    );
  }
  if (clusterServer !== undefined && !(/^https:\/\/[^@?#\s]+$/.test(clusterServer) && URL.canParse(clusterServer))) {
    throw new Error('--cluster-server is not an https URL without a user or a query. Use https://HOST:PORT.');
  }
}
