import { describe } from '../../../api/identity.js';
import { Reader } from '../../../cache/reader.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import type { Rendering } from '../../../stages/render/rendering.js';
import { parseJson } from '../../../util/json.js';
import { someOf } from '../../../util/text.js';
import { Contents } from '../contents.js';
import type { QuerySource } from '../feature.js';
import { withoutSecretValues } from '../plan/diff.js';
import { cachesWith, gapsIn } from '../views.js';
import { readSubject, type Query } from './explain.js';
import { isHeldByFreeze } from './reasons.js';
import { rolloutStages } from './rollout-stage.js';

export interface Rendered {
  /** With no value of a Secret. */
  readonly manifest: unknown;
  readonly warnings: readonly string[];
}

/**
 * What a cluster is to hold of an object or, with `only`, what that policy alone would make of it. Rejects with the
 * cause if it gets nothing, or keeps what it has.
 */
export async function renderObject(
  source: QuerySource,
  query: Query & { cluster: string },
  only?: string,
): Promise<Rendered> {
  const { cluster } = query;
  const { live, policies, caches } = await readSubject(source, query);
  const { ref, info, body } = live;
  if (live.frozen !== undefined) throw new Error(`${describe(ref)} is frozen: ${live.frozen}`);
  if (info === undefined) {
    throw new Error(
      `${describe(ref)} does not exist on the hub. Check its name${ref.namespace && ' and --namespace'}.`,
    );
  }
  if (caches.cluster(cluster) === 'absent') throw new Error(`There is no ManagedCluster ${cluster}.`);
  const senders = policies.filter(({ clusters }) => clusters.includes(cluster)).map(({ name }) => caches.policy(name));
  const chosen = senders.find(({ name }) => name === only);
  if (senders.length === 0 || (only !== undefined && chosen === undefined)) {
    const frozen = policies.find((each) => isHeldByFreeze(each) && (only ?? each.name) === each.name);
    if (frozen) throw new Error(`Policy ${frozen.name} is frozen. ${caches.policy(frozen.name).problems[0]}`);
    const gaps = [...live.unknown, ...gapsIn(caches, [caches.clusters])];
    const [who, what] = [only === undefined ? 'No policy sends' : `Policy ${only} does not send`, describe(ref)];
    const outcome =
      gaps.length > 0
        ? `Cannot tell what sends ${what} to ${cluster}: ${someOf(gaps)}`
        : `${who} ${what} to ${cluster}`;
    throw new Error(`${outcome}. "bindery explain" says more.`);
  }

  const contentsOf = (view: typeof caches): Contents => {
    const contents = new Contents(view);
    contents.setBody(info, body);
    return contents;
  };
  const renderingBy = async (contents: Contents, policy?: CompiledPolicy): Promise<Rendering | string> => {
    if (contents.rendering(info, cluster, policy) === 'unread') await contents.readWanted(new Reader(source.wds));
    const result = contents.rendering(info, cluster, policy);
    if (typeof result === 'string') return `${describe(ref)} could not be read. Try again.`;
    if (!('problem' in result)) return result;
    const read = [caches.transforms, caches.properties, caches.overrides, caches.works].filter(
      ({ failure }) => failure,
    );
    return [result.problem, ...(result.state === 'unknown' ? gapsIn(caches, read) : [])].join(' ');
  };
  const contents = contentsOf(caches);
  // A policy that no other may be placed beside has no rival.
  const rendering = await renderingBy(
    chosen ? contentsOf(cachesWith(caches, { placementOf: () => 'no' })) : contents,
    chosen,
  );
  if (typeof rendering === 'string') throw new Error(rendering);

  const warnings: string[] = [];
  for (const policy of chosen ? [chosen] : senders) {
    const shared = await renderingBy(contents, policy);
    const remark = typeof shared === 'string' ? shared : shared.conflict?.message;
    if (remark !== undefined) warnings.push(`Policy ${policy.name}: ${remark}`);
    if (policy.guards.suspended) warnings.push(`Policy ${policy.name} is suspended, so it delivers nothing new.`);
  }
  const input = { caches, contents, object: info, cluster, policies: senders.map(({ name }) => name), waits: [] };
  for (const { state, message } of rolloutStages(caches, input.policies)(input)) {
    if (state !== 'done' && state !== 'skipped')
      warnings.push(`This is the hub's version, which ${cluster} has not been given; ${message}`);
  }
  return { manifest: withoutSecretValues(parseJson(rendering.manifest.text)), warnings };
}
