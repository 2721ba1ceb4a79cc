import { once } from 'node:events';
import { Observer } from '../src/tools/query/observer.js';
import { noSuchCluster, type ClusterProgress, type Progress } from '../src/tools/query/policy-progress.js';
import { followProgress } from '../src/tools/query/progress.js';
import { obtain } from '../src/util/collections.js';
import { quote, someOf } from '../src/util/text.js';
import { withServers, type HubFlags } from './hub-flags.js';
import { paintedTable, printData, printLines, separator, warn, withActivity, type Format } from './output.js';
import { shownClusters, STATES, type Look } from './states.js';

const ERROR = { words: 'error', colour: 'red', rank: -1 } as const;
const REPORTED = { words: 'reported', colour: 'yellow', rank: 3.5 } as const;

export interface StatusFlags extends HubFlags {
  watch?: boolean;
  cluster?: string[];
  output: Format;
}

interface Row {
  readonly look: Look;
  readonly clusters: string;
  readonly detail: string;
}

export async function status(policy: string | undefined, flags: StatusFlags): Promise<void> {
  const { watch = false, cluster: clusters, output } = flags;
  const policies = policy === undefined ? undefined : [policy];
  const closed = once(process.stdout, 'error').then(() => undefined);
  await withServers(flags, async (servers) => {
    const { updates, first } = await withActivity(async (onActivity) => {
      const observer = await Observer.open(servers, { policies, follow: watch, onActivity, onWarning: warn });
      const all = followProgress(observer, { policies, clusters, health: true });
      const { value } = await all.next();
      const absent = clusters?.find((name) => observer.caches.cluster(name) === 'absent');
      if (absent !== undefined && !watch) throw new Error(noSuchCluster(absent));
      return { updates: all, first: value };
    });
    if (policy !== undefined && first.length === 0 && !watch) {
      throw new Error(`There is no BindingPolicy ${quote(policy)}; "bindery status" lists them.`);
    }
    let shown: string | undefined;
    const next = async (): Promise<Progress[] | undefined> => (await Promise.race([updates.next(), closed]))?.value;
    for (let found: Progress[] | undefined = first; found; found = await next()) {
      const items = worstFirst(found);
      const text = JSON.stringify(items);
      if (text === shown) continue;
      if (watch) process.stdout.write(separator(output, shown === undefined));
      shown = text;
      if (output === 'table') printLines(linesOf(items, policy, clusters));
      else printData(output, { items });
      if (!watch) return;
    }
  });
}

function worstFirst(policies: readonly Progress[]): Progress[] {
  const byState = (a: ClusterProgress, b: ClusterProgress): number => STATES[a.state].rank - STATES[b.state].rank;
  return policies
    .map((item) => ({ item, rank: rowsOf(item, true)[0]?.look.rank ?? 0 }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => ({ ...item, clusters: item.clusters.toSorted(byState) }));
}

function linesOf(items: readonly Progress[], policy: string | undefined, clusters: string[] | undefined): string[] {
  if (items.length === 0) {
    if (policy !== undefined) return [`There is no BindingPolicy ${policy}.`];
    return [clusters ? `No BindingPolicy selects ${clusters.join(' or ')}.` : 'There are no BindingPolicies.'];
  }
  const rows = items.flatMap((item) => rowsOf(item, policy === undefined).map((row) => ({ ...item, ...row })));
  const lines = rows.map(({ name, objects, clusters, look, detail }) => {
    return { colour: look.colour, cells: [name, String(objects), clusters, look.words, detail] };
  });
  return paintedTable(['POLICY', 'OBJECTS', 'CLUSTERS', 'STATE', 'DETAIL'], lines);
}

/** Worst first. If `merged`, clusters with the same state and detail share a row. */
function rowsOf(progress: Progress, merged: boolean): Row[] {
  const { errors, unknown, reported } = progress;
  const groups = new Map<string, Omit<Row, 'clusters'> & { names: string[] }>();
  for (const { name, health, outstanding, remarks, ...look } of shownClusters(progress)) {
    const detail = [health ?? [], outstanding, remarks].flat().join('; ');
    const key = merged ? `${look.words} ${detail}` : name;
    obtain(groups, key, () => ({ look, detail, names: [] })).names.push(name);
  }
  return [
    ...errors.map((detail) => ({ look: ERROR, clusters: '-', detail })),
    ...unknown.map((detail) => ({ look: STATES.unknown, clusters: '-', detail })),
    ...[...groups.values()].map(({ names, ...row }) => ({ ...row, clusters: someOf(names) })),
    ...reported.map((detail) => ({ look: REPORTED, clusters: '-', detail })),
  ].sort((a, b) => a.look.rank - b.look.rank);
}
