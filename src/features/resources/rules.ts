import type { KubeObject } from '../../api/object.js';
import type { Address, ApplyRules, Deletion, DesiredObject } from '../../apply/action.js';
import { appliedOf, RESOURCE_OWNER_PREFIX } from '../../apply/stamps.js';
import type { KubeClient } from '../../kube/client.js';
import { ApiError, isNotFound, messageOf } from '../../kube/errors.js';
import { groupKind, idOf, nameOf } from '../../model/object-id.js';
import { isLive } from '../../model/policy/compile.js';
import { parseDurationMs } from '../../util/duration.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { digest, quote, someOf } from '../../util/text.js';
import { HeldDeletions } from '../../verify/held-deletions.js';
import { COLLECTABLE, isOn, MANAGED_RESOURCES, option, type ResourceSpec } from './api.js';
import type { ResourceDependencies } from './dependencies.js';
import type { Wanted } from './plan.js';
import { CLAIM_TEMPLATES, straysOf, withSurvivors } from './shaping.js';

const CLAIMS = { group: '', version: 'v1', resource: 'persistentvolumeclaims' };

/** How one ManagedResource uses the applier. */
export class Rules implements ApplyRules {
  readonly owner: string;
  readonly overrules = true;
  readonly predecessor = 'gardener-resource-manager';
  /** Newly listed objects, which are taken even from another ManagedResource. Once each, so that two never fight. */
  readonly newcomers = new Set<string>();
  readonly maxRequeues: number | undefined;
  private readonly key: string;
  private readonly origin: string;
  private readonly gate: HeldDeletions;
  private goesWithCrd = false;

  constructor(
    private readonly deps: ResourceDependencies,
    private readonly confirmPlan: () => Promise<unknown>,
    retry: () => void,
  ) {
    this.key = deps.name;
    this.origin = deps.caches.originOf(deps.name);
    this.owner = RESOURCE_OWNER_PREFIX + digest(this.origin, 16);
    this.maxRequeues = deps.settings.maxNumRequeues;
    this.gate = new HeldDeletions(deps.io, deps.gates, retry);
  }

  async confirm(): Promise<void> {
    await this.confirmPlan();
    const going = !isLive(this.deps.caches.get(this.key));
    this.goesWithCrd = going && (await this.deps.verifier.ownCrds.read(MANAGED_RESOURCES)) === 'lost';
  }

  wishFor({ object, manifest, hash }: Wanted, spec: ResourceSpec, revision: string): DesiredObject {
    const { metadata } = manifest;
    return {
      type: 'apply',
      object,
      hash,
      manifest: () => manifest,
      strategy: isOn(metadata, 'ignore') ? 'createOnly' : 'update',
      force: true,
      // With no UID, a Job is not run again when its ManagedResource is made anew.
      source: { uid: '', resourceVersion: revision },
      updating: {
        adapt: (body, live, autoscaled) => withSurvivors(body, manifest, live, autoscaled),
        strays: (live) => straysOf(manifest, spec, live),
        reasonToYield: (live) => this.reasonToYield(idOf(object), live),
        replacement: () =>
          isOn(metadata, 'delete-on-invalid-update') && !isOn(metadata, 'keep-object')
            ? option(metadata, 'deletion-propagation-on-invalid-update') || 'Background'
            : undefined,
      },
    };
  }

  onWritten(action: 'add' | 'remove', { type: { group, resource }, namespace = '', name }: Address): void {
    const cause = action === 'add' ? 'Listed' : 'NoLongerListed';
    this.deps.telemetry.audit({ action, cause, group, resource, namespace, name, managedResource: this.key });
  }

  reasonToLeave(live: KubeObject): string | undefined {
    const origin = option(live.metadata, 'origin');
    const [newOwner] = this.othersListing(idOf(nameOf(live)));
    if (origin === undefined && appliedOf(live)?.owner !== this.owner) return 'this ManagedResource never wrote it';
    if (origin !== undefined && origin !== this.origin) return `its origin is now ${quote(origin)}`;
    if (this.goesWithCrd) return 'the ManagedResource was deleted along with its CRD';
    if (newOwner !== undefined) return `ManagedResource ${newOwner} lists it`;
    if (isOn(live.metadata, 'keep-object')) return 'it is to be kept';
    const collectable =
      ['/ConfigMap', '/Secret'].includes(groupKind(live)) && live.metadata.labels?.[COLLECTABLE[0]] === COLLECTABLE[1];
    return collectable && this.deps.caches.settings.garbageCollector ? 'it is for the garbage collector' : undefined;
  }

  reasonToHold({ address }: Deletion): Promise<string | undefined> {
    return this.gate.reasonToHold(address.key, {});
  }

  async beforeDelete(live: KubeObject): Promise<void> {
    if (groupKind(live) === 'apps/StatefulSet' && this.deps.caches.get(this.key)?.spec.deletePersistentVolumeClaims) {
      await deleteClaims(this.deps.caches.target.client, live);
    }
  }

  finalizeAfterMs(live: KubeObject): number | undefined {
    const patienceMs = parseDurationMs(option(live.metadata, 'finalize-deletion-after') ?? '');
    return this.reasonToLeave(live) === undefined ? patienceMs : undefined;
  }

  /** The server quotes what it refuses, and every manifest here is a Secret's value. */
  explain(error: unknown): string {
    const message = messageOf(error);
    const causes = error instanceof ApiError && error.status === 422 ? (error.details?.causes ?? []) : [];
    if (causes.length === 0) return message.replace(/(?:,? got |: Invalid value: |: unrecognized type).*/, '');
    const faults = causes.map(({ field, reason, message: words = '' }) => {
      const plainEnding = /: ([a-z][\w ,.`()-]*)$/.exec(words)?.[1];
      return `${field} (${plainEnding ?? reason})`;
    });
    return `the server finds it invalid: ${someOf(faults)}`;
  }

  private reasonToYield(id: string, live: KubeObject): string | undefined {
    if (this.newcomers.has(id)) return undefined;
    const holder = this.othersListing(id).find(
      (key) => this.deps.caches.originOf(key) === option(live.metadata, 'origin'),
    );
    return holder && `ManagedResource ${holder} lists it too, and has taken it; drop it from one`;
  }

  private othersListing(id: string): string[] {
    return this.deps.caches.listing(id).filter((key) => key !== this.key);
  }
}

/** A StatefulSet's claims have its selector's labels, and are named `<template>-<set>-<ordinal>`. */
async function deleteClaims(client: KubeClient, set: KubeObject): Promise<void> {
  const { namespace, name } = set.metadata;
  const stems = recordsIn(valueAt(set, CLAIM_TEMPLATES)).map(
    (template) => `${String(valueAt(template, ['metadata', 'name']))}-${name}`,
  );
  if (stems.length === 0) return;
  const labels = Object.entries(valueAt(set, ['spec', 'selector', 'matchLabels']) ?? {});
  const labelSelector = labels.map((label) => label.join('=')).join();
  for await (const { items } of client.list(CLAIMS, { namespace, labelSelector, metadataOnly: true })) {
    for (const { metadata } of items) {
      if (!stems.includes(/^(.*)-\d+$/.exec(metadata.name)?.[1] ?? '') || isOn(metadata, 'keep-object')) continue;
      await client.delete(CLAIMS, metadata, { uid: metadata.uid }).catch((error: unknown) => {
        if (!isNotFound(error)) throw error;
      });
    }
  }
}
