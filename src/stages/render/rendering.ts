// What a cluster is to hold of an object: stripped, transformed, expanded, and then patched by Overrides.
import { describe } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Unavailable } from '../../cache/override-cache.js';
import type { Schema } from '../../kube/schemas.js';
import { hasTemplates, isSecret } from '../../model/object-info.js';
import type { RuleFailure } from '../../model/override/apply.js';
import { needsSchema, type Rule } from '../../model/override/rule.js';
import type { RenderFailure } from '../../model/renderer.js';
import { deliveryKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { Manifest } from '../../model/work/manifest.js';
import { markOf } from '../../model/work/names.js';
import type { Properties, RenderHash, RenderInputs } from '../../model/work/render-hash.js';
import { quote } from '../../util/text.js';
import { overridingOf, type OverrideCaches, type Overriding, type RenderTarget } from './overriding.js';
import { hashOfPatch, patch, type PatchInputs } from './patch.js';
import type { Precedence } from './precedence.js';
import { follows, render } from './render.js';

export type { RenderTarget };
export type RenderCaches = OverrideCaches & CacheReader<'transforms' | 'properties'>;

/** Why there is no rendering, so that what was delivered stays. `caches` also tells of its end, by an event. */
export interface Unrendered extends Unavailable {
  readonly wakeOn: readonly WakeKey[];
  /** It depends on the cluster's properties. */
  readonly readsProperties?: boolean;
}

/** All that a rendering depends on besides the object's body. */
export interface RenderingInputs extends RenderInputs {
  /** Undefined unless some policy that may want the object names an Override. */
  readonly overrides?: (Overriding & PatchInputs) | undefined;
}

/** Another policy's rendering goes to the cluster, and the target's policy would have made a different one. */
export interface Conflict {
  readonly message: string;
  /** It has rules of its own for the object, so it has not got what it asked for. */
  readonly unmet: boolean;
}

export interface Rendering {
  readonly manifest: Manifest;
  readonly renderHash?: RenderHash | undefined;
  readonly inputs: RenderingInputs;
  readonly conflict?: Conflict | undefined;
}

const REASONS: Record<Precedence, string> = {
  priority: 'has the higher bindery.dev/priority',
  delivering: 'was delivering it already',
  name: 'comes first by name',
};

/** What the cluster is to hold of an object whose stripped body is `source`. It reads only the caches. */
export function renderingOf(caches: RenderCaches, target: RenderTarget, source: Manifest): Rendering | Unrendered {
  const inputs = inputsOf(caches, target);
  return 'problem' in inputs ? inputs : renderWith(caches, target, source, inputs);
}

export function inputsOf(caches: RenderCaches, target: RenderTarget): RenderingInputs | Unrendered {
  const { transforms } = caches;
  const { object } = target;
  if (!transforms.synced)
    return unrendered(target, { state: 'unknown', problem: 'The CustomTransforms are not known.' });
  const removals = transforms.removalsFor(object);
  if (removals.obstacle !== undefined) return unrendered(target, { state: 'blocked', problem: removals.obstacle });
  const overriding = overridingOf(caches, target);
  if (overriding && 'problem' in overriding) return unrendered(target, overriding);
  const [expands, rulesExpand] = [hasTemplates(object), overriding !== undefined && haveTemplates(overriding.rules)];
  const properties = expands || rulesExpand ? propertiesOf(caches, target) : undefined;
  if (properties && 'problem' in properties) return properties;
  const overrides = overriding && { ...overriding, properties: rulesExpand ? properties : undefined };
  return { removals, properties: expands ? properties : undefined, overrides };
}

export function renderWith(
  caches: RenderCaches,
  target: RenderTarget,
  source: Manifest,
  inputs: RenderingInputs,
): Rendering | Unrendered {
  const base = render(source, target.cluster, inputs);
  if ('failure' in base) return failed(target, base.failure);
  const { overrides } = inputs;
  if (overrides === undefined) return { ...base, inputs };
  const patched = patchFor(caches, target, base.manifest, overrides);
  if ('problem' in patched) return patched;
  const { manifest, hash, reads } = patched;
  const conflict = overrides.overruled && conflictOf(caches, target, base.manifest, manifest, overrides);
  if (conflict && 'problem' in conflict) return conflict;
  const by =
    manifest.hash === base.manifest.hash && !isBorrowed(target, overrides) ? '' : markOf(overrides.policy.name);
  const renderHash = { hash: '', reads: [], ...base.renderHash, patch: { by, hash, reads, at: 0 } };
  return { manifest, renderHash, inputs, conflict };
}

/**
 * Whether a work's record shows that it holds what these inputs would make of the same version. Otherwise only the body
 * can tell: a change of Overrides that changes no content rewrites no record.
 */
export function isRenderedWith(target: RenderTarget, stored: RenderHash | undefined, inputs: RenderingInputs): boolean {
  const { overrides } = inputs;
  const { by = '', hash = '', reads = [] } = stored?.patch ?? {};
  if (!follows(stored, inputs)) return false;
  if (overrides === undefined) return by === '' && hash === '';
  const isMarked = by === '' ? !isBorrowed(target, overrides) : by === markOf(overrides.policy.name);
  return isMarked && overrides.overruled === undefined && hash === hashOfPatch(overrides, reads);
}

/** Starts to read the schema that the rules need, if they need one. */
export function schemaFor(
  { overrides, catalog }: RenderCaches,
  { object }: RenderTarget,
  rules: readonly Rule[],
): { readonly schema?: Schema } | Unavailable {
  if (!needsSchema(rules, object)) return {};
  const type = catalog.find(object) ?? catalog.findWrapped(object);
  if (type) return overrides.schemaFor({ ...type, version: object.version });
  return { state: 'blocked', problem: `Cannot merge into ${describe(object)}: the hub does not list its type.` };
}

/** Another policy's rules are applied. That is recorded even if they change nothing, or this one would seem to lead. */
function isBorrowed({ policy }: RenderTarget, overrides: Overriding): boolean {
  return policy !== undefined && overrides.policy !== policy && overrides.rules.length > 0;
}

function haveTemplates(rules: readonly Rule[]): boolean {
  return rules.some((rule) => rule.expandsTemplates);
}

function propertiesOf(caches: RenderCaches, target: RenderTarget): Properties | Unrendered {
  const { properties } = caches;
  properties.use();
  const info = caches.cluster(target.cluster);
  if (typeof info !== 'string' && properties.synced) return properties.of(info);
  const cause: Unavailable =
    info === 'absent'
      ? {
          state: 'blocked',
          problem: `Cannot expand templates for cluster ${target.cluster}: create its ManagedCluster.`,
        }
      : { state: 'unknown', problem: "The clusters' properties are not known." };
  return { ...unrendered(target, cause), readsProperties: true };
}

function patchFor(
  caches: RenderCaches,
  target: RenderTarget,
  manifest: Manifest,
  inputs: PatchInputs,
): Exclude<ReturnType<typeof patch>, { failure: unknown }> | Unrendered {
  const found = schemaFor(caches, target, inputs.rules);
  if ('problem' in found) return unrendered(target, found);
  const result = patch(manifest, inputs, {
    cluster: target.cluster,
    version: caches.overrides.version,
    schema: found.schema,
  });
  return 'failure' in result ? failed(target, result.failure) : result;
}

/** Undefined if the policy's own rules would have made the same. */
function conflictOf(
  caches: RenderCaches,
  target: RenderTarget,
  base: Manifest,
  delivered: Manifest,
  { policy: winner, overruled }: Overriding,
): Conflict | Unrendered | undefined {
  if (overruled === undefined) return undefined;
  const { rules, why } = overruled;
  const ownOf = (own: readonly Rule[]): ReturnType<typeof patchFor> => {
    const properties = haveTemplates(own) ? propertiesOf(caches, target) : undefined;
    return properties && 'problem' in properties
      ? properties
      : patchFor(caches, target, base, { rules: own, properties });
  };
  const own = 'problem' in rules ? unrendered(target, rules) : ownOf(rules);
  if ('problem' in own && own.state === 'unknown') return own;
  if ('manifest' in own && own.manifest.hash === delivered.hash) return undefined;
  const message =
    `Cluster ${target.cluster} gets ${describe(target.object)} as policy ${winner.name} renders it, since that one ` +
    `${REASONS[why]}. Give both the same Overrides, select it in only one, or raise this one's bindery.dev/priority.`;
  return { message, unmet: 'problem' in own || own.manifest.hash !== base.hash };
}

/** What decides whose rendering a cluster gets, and what that is. */
export function renderingKeys({ object, cluster }: RenderTarget): WakeKey[] {
  return [...deliveryKeys(object, cluster), wakeKey.overrides];
}

function unrendered(target: RenderTarget, cause: Unavailable): Unrendered {
  return { ...cause, wakeOn: renderingKeys(target) };
}

function failed({ object, cluster }: RenderTarget, failure: RenderFailure | RuleFailure): Unrendered {
  const where = `${describe(object)} for cluster ${cluster}`;
  const blocked = (problem: string): Unrendered => ({ state: 'blocked', problem, wakeOn: [] });
  if ('rule' in failure) {
    return blocked(
      `Cannot patch ${where} with Override ${failure.rule.override}, at ${failure.field}: ${failure.error.message}. ` +
        'Mend the Override or the object; a version that was delivered stays.',
    );
  }
  const { field, error } = failure;
  const quoted = error.subject === undefined || isSecret(object) ? '' : `: ${quote(error.subject)}`;
  return blocked(
    `Cannot expand ${where} at ${field}: ${error.message}${quoted}. ` +
      "Mend the template or the cluster's properties; a version that was delivered stays.",
  );
}

/** Whether an error in a policy's status says that an object cannot be rendered for this cluster as the policy asks. */
export function isRenderFailure(error: string, cluster: string): boolean {
  if (error.startsWith('Cannot expand ')) return error.includes(` for cluster ${cluster} at `);
  if (error.startsWith('Cannot patch ')) return error.includes(` for cluster ${cluster} with `);
  return error.startsWith(`Cluster ${cluster} gets `);
}
