import { typeKey } from '../api/identity.js';
import type { KubeObject, ResourceType } from '../api/object.js';
import { OVERRIDES, type Override } from '../api/override.js';
import type { KubeClient } from '../kube/client.js';
import { messageOf } from '../kube/errors.js';
import { MergeSchemas } from '../kube/merge-schemas.js';
import type { Schema } from '../kube/schemas.js';
import type { Catalog } from '../model/catalog.js';
import { compileOverride, type CompiledOverride } from '../model/override/compile.js';
import { recordOfNulls } from '../model/override/dropped-nulls.js';
import type { Rule } from '../model/override/rule.js';
import { obtain } from '../util/collections.js';
import { canonicalJson } from '../util/json.js';
import { digest, someOf } from '../util/text.js';
import { troubleWith } from './cache.js';
import { OnDemandCache } from './on-demand-cache.js';
import type { Reader } from './reader.js';
import { ALL } from './transform-cache.js';

export const GRANT_OVERRIDES = 'Grant "get", "list" and "watch" on overrides.bindery.dev.';

const SCHEMA_RETRY_MS = 5_000;

export interface StoredOverride extends Override {
  readonly key: string;
  readonly resourceVersion: string;
  readonly generation: number | undefined;
  readonly status: Override['status'];
  /** Equal for equal specs. After a restore of the hub, one generation may stand for two. */
  readonly specHash: string;
}

/** Why something cannot be told. `unknown` ends by itself, once a list or a read has ended. */
export interface Unavailable {
  readonly state: 'unknown' | 'blocked';
  readonly problem: string;
  /** Although it is blocked, what it lacks may yet come with no mistake to mend. */
  readonly mayPass?: true;
}

/** The Overrides that a policy names. */
export interface NamedOverrides {
  readonly overrides: readonly CompiledOverride[];
  /** All of theirs, in order. */
  readonly rules: readonly Rule[];
  /** The `performance.now()` at which this replica last saw one of them change. */
  readonly since: number;
}

interface Known {
  readonly since: number;
  compiled?: { readonly catalog: Catalog; readonly override: CompiledOverride };
}

/** The hub's Overrides, and the schemas that merging needs. */
export class OverrideCache extends OnDemandCache<StoredOverride> {
  /** Rises whenever `named` may answer differently. */
  version = 0;
  schemas: MergeSchemas;
  /** Hears the name of an Override whose spec has changed, or `ALL`. */
  onRulesChange: (name: string) => void = () => undefined;
  private readonly known = new Map<string, Known>();
  private readonly lists = new WeakMap<
    readonly string[],
    { version: number; catalog: Catalog; named: NamedOverrides }
  >();
  /** By type: a read that is under way, or why the last one failed. */
  private readonly schemaReads = new Map<string, Promise<void> | string>();
  private trouble: string | undefined;

  constructor(client: KubeClient) {
    super({ client, type: OVERRIDES, slim: parseOverride });
    this.schemas = new MergeSchemas(client);
    this.on('health', (firstList) => {
      const [earlier, now] = [this.trouble, this.whyUnreadable()];
      this.trouble = now;
      if (firstList || earlier !== now) this.changed(ALL);
    });
  }

  /** Starts the watch, if that has not been done. */
  named(names: readonly string[], catalog: Catalog): NamedOverrides | Unavailable {
    this.use();
    if (this.trouble !== undefined) return { state: 'blocked', problem: this.trouble, mayPass: true };
    if (!this.synced) return { state: 'unknown', problem: 'The Overrides are not known.' };
    const { version } = this;
    const last = this.lists.get(names);
    if (last?.version === version && last.catalog === catalog) return last.named;
    const missing = names.filter((name) => !this.items.has(name));
    if (missing.length > 0) return { state: 'blocked', problem: missingMessage(missing), mayPass: true };
    const overrides = names.flatMap((name) => this.compiled(name, catalog) ?? []);
    const since = Math.max(...names.map((name) => this.known.get(name)?.since ?? 0));
    const named = { overrides, rules: overrides.flatMap(({ rules }) => rules), since };
    this.lists.set(names, { version, catalog, named });
    return named;
  }

  compiled(name: string, catalog: Catalog): CompiledOverride | undefined {
    const [stored, known] = [this.items.get(name), this.known.get(name)];
    if (stored === undefined || known === undefined) return undefined;
    if (known.compiled?.catalog !== catalog) known.compiled = { catalog, override: compileOverride(stored, catalog) };
    return known.compiled.override;
  }

  /** The rules of those of these Overrides that it has, for a caller that asks what they may need. */
  rulesOf(names: readonly string[], catalog: Catalog): Rule[] {
    return names.flatMap((name) => this.compiled(name, catalog)?.rules ?? []);
  }

  /** Whether consistent reads give the same specs. What they find also enters the cache, in case the watch is late. */
  async confirm(names: readonly string[], reader: Pick<Reader, 'get'>): Promise<boolean> {
    const confirmOne = async (name: string): Promise<boolean> => {
      const cached = this.items.get(name);
      const found = await reader.get(OVERRIDES, { name });
      if (found) this.observe(found);
      else if (cached) this.forget(cached);
      return (found && parseOverride(found).specHash) === cached?.specHash;
    };
    return (await Promise.all(names.map(confirmOne))).every(Boolean);
  }

  /** Starts a read if the schema is not known. `onRulesChange` hears when that has ended. */
  schemaFor(type: ResourceType): { readonly schema: Schema } | Unavailable {
    const schema = this.schemas.get(type);
    if (schema) return { schema };
    const key = `${typeKey(type)}/${type.version}`;
    const read = obtain(this.schemaReads, key, () => this.readSchema(key, type));
    if (typeof read === 'string') return { state: 'blocked', problem: read, mayPass: true };
    return { state: 'unknown', problem: `The merge keys of ${typeKey(type)} are not known.` };
  }

  /** Resolves once the reads that `schemaFor` has started have ended, well or ill. */
  async schemasRead(): Promise<void> {
    for (const read of [...this.schemaReads.values()]) await read;
  }

  protected override reindex(before: StoredOverride | undefined, after: StoredOverride | undefined): void {
    if (before?.specHash === after?.specHash) return;
    const name = (after ?? before)?.key ?? '';
    if (after) this.known.set(name, { since: performance.now() });
    else this.known.delete(name);
    this.changed(name);
  }

  private changed(name: string): void {
    this.version += 1;
    if (this.synced || name === ALL) this.onRulesChange(name);
  }

  private async readSchema(key: string, type: ResourceType): Promise<void> {
    // Whoever still needs the schema then asks again, so nothing is read for a session that has ended.
    const forget = (): void => {
      this.schemaReads.delete(key);
      this.onRulesChange(ALL);
    };
    try {
      await this.schemas.load(type);
    } catch (error) {
      this.schemaReads.set(key, messageOf(error));
      setTimeout(forget, SCHEMA_RETRY_MS).unref();
      return this.onRulesChange(ALL);
    }
    forget();
  }

  private whyUnreadable(): string | undefined {
    const trouble = troubleWith(this, this.source.client);
    if (trouble === undefined) return undefined;
    const isUnserved = this.failure?.status === 404;
    const cause = isUnserved ? 'The hub does not serve them. Install the CRD overrides.bindery.dev.' : trouble;
    return `Cannot follow Overrides, so the objects of policies that name one stay as they were delivered. ${cause}`;
  }
}

function parseOverride(object: KubeObject): StoredOverride {
  const { spec, status }: Override = object;
  const annotations = recordOfNulls(object);
  const metadata = { ...object.metadata, managedFields: undefined, annotations };
  const { name, resourceVersion, generation } = metadata;
  const specHash = digest(canonicalJson({ annotations, spec }), 16);
  return { key: name, resourceVersion, generation, metadata, spec, status, specHash };
}

function missingMessage(names: readonly string[]): string {
  const [what, it] = names.length > 1 ? ['Overrides', 'them'] : ['Override', 'it'];
  return (
    `Waiting for ${what} ${someOf(names)}, which the hub does not have. Create ${it}, or take ${it} out of the ` +
    'annotation bindery.dev/overrides; until then what was delivered stays.'
  );
}
