import { setImmediate as nextPass } from 'node:timers/promises';
import { typeKey } from '../../src/api/identity.js';
import type { Hub } from '../../src/hub/hub.js';
import { LETTERS, NOT_SELECTED, pack, type PolicyGrid, type PolicyRow } from '../console/wire.js';
import { cellOf, inventory, namedClusters, summaryOf } from './policies.js';

const SLICE_MS = 4;
const LEAST_REST_MS = 200;
/** Resting nine times as long as a build worked holds the grid to a tenth of one core, however many ask. */
const REST_PER_WORK = 9;
const USUAL_CONDITIONS = ['Synced', 'Ready'];

/** Every policy against every cluster, from this replica's caches. It costs nothing while nobody asks. */
export class Grid {
  private latest: Promise<PolicyGrid> | undefined;
  private staleAt = 0;

  constructor(private readonly hub: Hub) {}

  read(): Promise<PolicyGrid> {
    if (this.latest === undefined || performance.now() >= this.staleAt) this.latest = this.build();
    return this.latest;
  }

  private async build(): Promise<PolicyGrid> {
    this.staleAt = Infinity;
    let workedMs = 0;
    try {
      const steps = survey(this.hub);
      for (;;) {
        const startedAt = performance.now();
        let step = steps.next();
        while (!step.done && performance.now() - startedAt < SLICE_MS) step = steps.next();
        workedMs += performance.now() - startedAt;
        if (step.done) return step.value;
        await nextPass();
      }
    } finally {
      this.staleAt = performance.now() + Math.max(LEAST_REST_MS, REST_PER_WORK * workedMs);
    }
  }
}

/** One step for each policy, so that the caller can pause. */
function* survey(hub: Hub): Generator<void, PolicyGrid> {
  // Taken first: a list that ends meanwhile has not been seen whole.
  const warnings = cacheWarnings(hub);
  const names = [...hub.claims.names()].sort();
  const known = new Set(inventory(hub));
  for (const name of names) {
    for (const cluster of namedClusters(hub, name)) known.add(cluster);
    yield;
  }
  const clusters = [...known].sort();
  const items: PolicyRow[] = [];
  for (const name of names) {
    const row = rowOf(hub, name, clusters);
    if (row) items.push(row);
    yield;
  }
  return { wds: hub.settings.wdsName, clusters, items, partial: warnings.length > 0, warnings };
}

function rowOf(hub: Hub, name: string, clusters: readonly string[]): PolicyRow | undefined {
  const summary = summaryOf(hub, name);
  if (summary === undefined) return undefined;
  const claim = hub.claim(name);
  const letters = clusters.map((cluster) => {
    const cell = cellOf(hub, name, cluster, claim.judgeCluster(cluster, hub), summary);
    return cell ? LETTERS[cell.state] : NOT_SELECTED;
  });
  const flags = summary.conditions
    .filter(({ type, status }) => status === 'True' && !USUAL_CONDITIONS.includes(type))
    .map(({ type }) => type);
  return { name, objects: summary.objects, errors: summary.errors.length, flags, cells: pack(letters.join('')) };
}

function cacheWarnings(hub: Hub): string[] {
  const caches = [hub.policies, hub.bindings, hub.clusters, ...(hub.transports ? [hub.works] : [])];
  const warnings = caches.flatMap(({ synced, failure, source }) => {
    if (failure) return [`Cannot follow ${typeKey(source.type)}: ${failure.error.message}`];
    return synced ? [] : [`Still listing ${typeKey(source.type)}.`];
  });
  if (!hub.transports) warnings.push('The transport controller is off, so this replica sees no ManifestWorks.');
  return warnings;
}
