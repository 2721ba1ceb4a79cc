import { ROLLOUT_ANNOTATION } from '../../api/marks.js';
import { REVISION_CHUNKS, REVISIONS } from '../../api/revision.js';
import { keyOfChange, type Change } from '../../cache/cache.js';
import type { Caches } from '../../cache/caches.js';
import { ALL } from '../../cache/transform-cache.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus } from '../../kube/errors.js';
import { selectsAlike } from '../../model/object-info.js';
import { isRevisionOf } from '../../model/revision/names.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Work } from '../../model/work/work.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { revisionCaches, type Owned } from './caches.js';
import { mergeRevisionMessages, RevisionController, type RevisionMessage } from './controller.js';
import { RevisionStore } from './store.js';

const LOSS = 'A policy that names a RolloutStrategy delivers nothing.';

/** Cuts, serves and collects the revisions of staged policies. Transport actors deliver them. */
export const feature: FeatureFactory = ({ settings, wds }) => {
  if (!settings.controllers.includes('transport')) return {};
  const obstacle = (): Promise<string | undefined> => reasonNotToInstall(wds);
  return { crds: [{ client: wds, types: [REVISIONS, REVISION_CHUNKS], optional: true, loss: LOSS, obstacle }], start };
};

function reasonNotToInstall(wds: KubeClient): Promise<string | undefined> {
  const forbidden =
    'Bindery may not list Revisions. Grant it the rights on revisions and revisionchunks.bindery.dev, and restart it.';
  return wds.currentRevision(REVISIONS).then(
    () => undefined,
    (error: unknown) => (hasStatus(error, 403) ? forbidden : undefined),
  );
}

function start(manager: Manager): void {
  const { caches, services } = manager;
  const { staged } = caches.policyIndex;
  const own = revisionCaches(services.wds);
  const { revisions, chunks } = own;
  const store = new RevisionStore(caches, own, services.verifier.wds, (revision) => {
    for (const policy of [...staged.keys()].filter((name) => isRevisionOf(name, revision))) {
      manager.wake(wakeKey.rollout(policy));
      const targets = Object.entries(caches.rollouts.states.items.get(policy)?.spec?.rollout?.clusters ?? {});
      for (const [cluster, target] of targets)
        if (target.revision === revision) caches.rollouts.emit('target', policy, cluster);
    }
  });
  caches.revisions = store;
  const problemsByPolicy = new Map<string, readonly string[]>();
  manager.conditionSources.push({
    problems: ({ name }) => [...(problemsByPolicy.get(name) ?? [])],
    wakeOn: (name) => [wakeKey.rollout(name)],
  });

  const exists = (name: string): boolean =>
    name !== '' && (staged.has(name) || revisions.under(name).size + chunks.under(name).size > 0);
  const actors = manager.addActors<RevisionMessage>({
    kind: 'revision',
    shardedWith: 'policy',
    names: () => new Set([...staged.keys(), ...revisions.groups(), ...chunks.groups()]),
    exists,
    merge: mergeRevisionMessages,
    create: (context) =>
      new RevisionController({
        ...{ ...services, ...context, ...own, store },
        onChange: (problems) => {
          if (problems.length > 0) problemsByPolicy.set(context.name, problems);
          else problemsByPolicy.delete(context.name);
          manager.wake(wakeKey.rollout(context.name));
        },
      }),
  });

  // They are watched only on a hub that has, or has just had, a staged policy.
  const use = (): void => {
    caches.follow(revisions, 'optional');
    caches.follow(chunks, 'optional');
  };
  const storedChanged = (name: string): void => actors.sync(name, { type: 'storedChanged' });
  const ownedChanged = ({ before, after }: Change<Owned>): void => {
    for (const name of new Set([before?.policy, after?.policy])) if (name) storedChanged(name);
  };
  const settingsChanged = (): void => staged.forEach(({ name }) => actors.send(name, { type: 'settingsChanged' }));
  revisions.on('change', ownedChanged).on('health', settingsChanged);
  chunks.on('change', ownedChanged).on('health', settingsChanged);
  manager.onSelection((name, message) => {
    if (message.type !== 'policyChanged') return staged.has(name) ? actors.send(name, message) : undefined;
    if (staged.has(name) || caches.policies.items.get(name)?.metadata.annotations?.[ROLLOUT_ANNOTATION] !== undefined)
      use();
    actors.sync(name, message);
  });
  caches.rollouts.states.on('change', (change) => storedChanged(keyOfChange(change)));
  caches.works.on('change', (change) => {
    const { before, after } = change;
    const work = after ?? before;
    if (work === undefined || !(work.rollout ?? before?.rollout ?? staged.has(work.binding))) return;
    use();
    if (before?.rollout?.revision !== after?.rollout?.revision || !before || !after) storedChanged(work.binding);
    tellOtherCarriers(caches, change);
  });
  caches.on('transforms', settingsChanged).on('catalog', settingsChanged);
  caches.on(
    'rendering',
    (name, key) => key === ALL && staged.has(name) && actors.send(name, { type: 'settingsChanged' }),
  );
  caches.on('object', ({ before, after }) => {
    if (staged.size > 0 && (after ?? before)?.resource === 'namespaces' && !selectsAlike(before, after))
      settingsChanged();
  });
  // A revision's Overrides may test other labels than those that the policy names now.
  caches.on('cluster', (cluster, { before, after }) => {
    if (!selectsAlike(before, after)) for (const name of staged.keys()) caches.rollouts.emit('target', name, cluster);
  });
}

/** Other policies' works hold copies of a staged policy's entries, and must follow them at once. */
function tellOtherCarriers(caches: Caches, { before, after }: Change<Work>): void {
  if (after === undefined || before?.metadata.generation === after.metadata.generation) return;
  for (const { ref } of after.entries) {
    for (const { binding } of caches.knownCarriers(ref.key, after.cluster))
      if (binding !== after.binding) caches.emit('rendering', binding, ref.key, after.cluster);
  }
}
