// Consistent lists of what belongs to one policy. Two long names can share a label, so each item is checked.
import { BINDING_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { KubeObject, Labels } from '../../api/object.js';
import { POLICY_MARK, REVISION_CHUNKS, REVISIONS } from '../../api/revision.js';
import { WORKS } from '../../api/well-known.js';
import { shortName } from '../../model/work/names.js';
import { rolloutMarkOf, type RolloutMark } from '../../model/work/rollout-mark.js';
import { parseWork, type Work } from '../../model/work/work.js';
import { ownedOf, revisionInfoOf, type Owned, type RevisionInfo } from './caches.js';
import type { RevisionDependencies } from './dependencies.js';

export function marksFor(policy: string): { labels: Labels; annotations: Labels } {
  return { labels: { [POLICY_MARK]: shortName(policy) }, annotations: { [POLICY_MARK]: policy } };
}

/** What it finds also enters the cache, in case the watch is late. */
export async function listRevisions({ wds, name, revisions }: RevisionDependencies): Promise<RevisionInfo[]> {
  const cached = [...revisions.under(name)];
  const found = await all(wds.listItems(REVISIONS, { labelSelector: `${POLICY_MARK}=${shortName(name)}` }));
  // One that has lost its label still counts.
  for (const each of cached.filter(({ key }) => !found.some(({ metadata }) => metadata.name === key))) {
    const unlabelled = await wds.get(REVISIONS, { name: each.key });
    if (unlabelled) found.push(unlabelled);
    else revisions.forget(each);
  }
  for (const object of found) revisions.observe(object);
  return found.map(revisionInfoOf).filter(({ policy }) => policy === name);
}

export async function listChunks({ wds, name }: RevisionDependencies): Promise<Owned[]> {
  const options = { labelSelector: `${POLICY_MARK}=${shortName(name)}`, metadataOnly: true };
  return (await all(wds.listItems(REVISION_CHUNKS, options))).map(ownedOf).filter(({ policy }) => policy === name);
}

export async function listWorks(deps: RevisionDependencies): Promise<Work[]> {
  const { its, caches, name } = deps;
  const found = await all(its.listItems(WORKS, { labelSelector: worksOf(deps) }));
  return found
    .map((work) => parseWork(work, caches.catalog))
    .filter((work) => work.binding === name && caches.works.isOurs(work));
}

/** Of every work under the policy's name, even one that is being deleted or that another hub wrote. */
export async function listMarks(deps: RevisionDependencies): Promise<RolloutMark[]> {
  const found = await all(deps.its.listItems(WORKS, { labelSelector: worksOf(deps), metadataOnly: true }));
  return found.flatMap(({ metadata }) => rolloutMarkOf(metadata.annotations) ?? []);
}

function worksOf({ settings, name }: RevisionDependencies): string {
  return `${WDS_LABEL}=${settings.wdsName},${BINDING_LABEL}=${shortName(name)}`;
}

async function all(items: AsyncIterable<KubeObject>): Promise<KubeObject[]> {
  const found: KubeObject[] = [];
  for await (const item of items) found.push(item);
  return found;
}
