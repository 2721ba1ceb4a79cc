import { OVERRIDES } from '../../api/override.js';
import { isListing } from '../../cache/cache.js';
import type { CacheReader } from '../../cache/caches.js';
import type { StoredOverride } from '../../cache/override-cache.js';
import type { Services } from '../../controllers/services.js';
import { SpecReporter, type Remarks } from '../../controllers/spec-reporter.js';
import { contentsOfCached, refOfEntry } from '../../model/policy/binding-spec.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { storable } from '../../util/text.js';
import { countMatches, type Delivered } from './matches.js';

const MAX_LINES = 20;
// A policy's Binding changes with every edit, which seldom changes a count. So counting waits, and longer if it is dear.
const LEAST_PAUSE_MS = 1_000;
const PAUSE_FACTOR = 100;
const UNUSED = 'No policy names it in bindery.dev/overrides, so it has no effect.';

type Dependencies = ActorContext &
  Pick<Services, 'wds' | 'telemetry'> & {
    readonly caches: Facts &
      CacheReader<
        'overrides' | 'policyIndex' | 'policies' | 'bindings' | 'clusters' | 'namespaces' | 'envelopes' | 'cacheOf'
      >;
  };

/** Keeps one Override's status true, and records an Event when it becomes invalid, and when it is mended. */
export class OverrideReporter extends SpecReporter<StoredOverride> {
  private readonly pause: Debounce;
  private isDue = true;
  private pauseMs = LEAST_PAUSE_MS;
  private last: { readonly specHash: string; readonly remarks: Remarks } | undefined;

  constructor(private readonly deps: Dependencies) {
    super(deps, deps.caches.overrides);
    this.pause = new Debounce(deps.io, () => (this.isDue = true));
  }

  receive(): void {
    this.pause.schedule(this.pauseMs);
  }

  override reconcile(): void {
    const { caches, name } = this.deps;
    const stored = caches.overrides.items.get(name);
    if (stored === undefined) return;
    if (this.isDue || this.last?.specHash !== stored.specHash) {
      // Counts from caches that are not filled yet would be written, and taken back a moment later.
      if (this.isListing()) return;
      const startedAt = performance.now();
      this.last = { specHash: stored.specHash, remarks: this.review() };
      this.pauseMs = Math.max(LEAST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - startedAt));
      this.isDue = false;
    }
    super.reconcile();
  }

  protected remarksOn(): Remarks {
    return this.last?.remarks ?? { errors: [] };
  }

  protected override onWritten({ metadata: object, status }: StoredOverride, { errors: [error] }: Remarks): void {
    const { wds: client, telemetry } = this.deps;
    if (error === status?.errors?.[0]) return;
    const notice =
      error === undefined
        ? ({ type: 'Normal', reason: 'Recovered', message: 'It is valid.' } as const)
        : ({ type: 'Warning', reason: 'InvalidOverride', message: error } as const);
    telemetry.notify({ client, of: OVERRIDES, object, ...notice });
  }

  private get users(): CompiledPolicy[] {
    const { caches, name } = this.deps;
    return [...caches.policyIndex.overriding.values()].filter(({ strategies }) => strategies.overrides.includes(name));
  }

  private isListing(): boolean {
    const { caches } = this.deps;
    const ofTypes = this.users.flatMap(({ types }) => types.map((type) => caches.cacheOf(type)));
    const needed = [caches.policies, caches.bindings, caches.clusters, caches.namespaces, ...ofTypes];
    return caches.envelopes.state === 'listing' || needed.some((cache) => cache === undefined || isListing(cache));
  }

  private review(): Remarks {
    const { caches, name } = this.deps;
    const { rules = [], problems = [], warnings = [] } = caches.overrides.compiled(name, caches.catalog) ?? {};
    const policies = this.users.map((policy) => policy.name).sort();
    const counts = countMatches(
      rules,
      policies.map((policy) => this.deliveredBy(policy)),
      caches,
    );
    const idle = rules.filter((rule, index) => rule.problems.length === 0 && counts[index]?.objects === 0);
    const unmatched = idle.map(
      ({ index }) =>
        `spec.rules[${index}] matches nothing that its policies deliver. Check its clusterSelectors and objects.`,
    );
    const lines = (all: readonly string[]): string[] => all.slice(0, MAX_LINES).map((line) => storable(line));
    return {
      errors: lines(problems),
      warnings: lines([...warnings, ...(policies.length === 0 ? [UNUSED] : unmatched)]),
      fields: { policies: policies.length, rules: counts },
    };
  }

  /** A Binding lists the dependencies too, and every replica has it. */
  private deliveredBy(policy: string): Delivered {
    const { caches } = this.deps;
    const { entries, destinations } = contentsOfCached(caches.bindings.items.get(policy));
    const objects = [...entries.values()].map((entry) => caches.object(refOfEntry(entry)));
    return { objects: objects.filter((object) => typeof object !== 'string'), clusters: [...destinations] };
  }
}
