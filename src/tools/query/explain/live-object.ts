import { describe, refTo, type ObjectRef } from '../../../api/identity.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { NAMESPACES } from '../../../api/well-known.js';
import { messageOf } from '../../../kube/errors.js';
import { infoOf, needsWholeObject, type ObjectInfo } from '../../../model/object-info.js';
import type { Fact, Facts } from '../../../model/policy/compiled-policy.js';
import { MAX_OWNER_DEPTH } from '../../../model/policy/from-policy.js';
import type { QuerySource } from '../feature.js';
import { withObjects } from '../views.js';

/** One object with all that its selection rests on. */
export interface LiveObject {
  readonly ref: ObjectRef;
  /** Both are undefined if the hub has no such object. */
  readonly info: ObjectInfo | undefined;
  readonly body: KubeObject | undefined;
  readonly facts: Facts;
  /** What could not be read. */
  readonly unknown: readonly string[];
}

/** Reads the object, its namespace and its owners afresh, since the caches hold only types that some policy selects. */
export async function readLiveObject(source: QuerySource, type: ResourceType, ref: ObjectRef): Promise<LiveObject> {
  const { wds, caches } = source;
  const known = new Map<string, Fact<ObjectInfo>>();
  const unknown: string[] = [];
  const read = async (of: ResourceType, wanted: ObjectRef): Promise<ObjectInfo | undefined> => {
    try {
      const found = await wds.get(of, wanted, { metadataOnly: !needsWholeObject(of) });
      const info = found && infoOf(of, found.metadata, found.type);
      known.set(wanted.key, info ?? 'absent');
      return info;
    } catch (error) {
      unknown.push(`${describe(wanted)} is not known: ${messageOf(error)}`);
      return undefined;
    }
  };

  const body = await wds.get(type, ref);
  const info = body && infoOf(type, body.metadata, body.type);
  known.set(ref.key, info ?? 'absent');
  if (info && ref.namespace !== '') await read(NAMESPACES, refTo(NAMESPACES, '', ref.namespace));
  for (let depth = 0, child = info; child !== undefined && depth < MAX_OWNER_DEPTH; depth += 1) {
    const owner = ownerOf(child, caches);
    child = owner && !known.has(owner.ref.key) ? await read(owner.type, owner.ref) : undefined;
  }
  return { ref, info, body, facts: withObjects(caches, ({ key }) => known.get(key) ?? 'unknown'), unknown };
}

/** Where the controlling owner would be, if there is one and its type is served. */
export function ownerOf(object: ObjectInfo, { catalog }: Facts): { type: ResourceType; ref: ObjectRef } | undefined {
  const { controller, namespace } = object;
  const type = controller && catalog.findKind(controller.apiVersion, controller.kind);
  return type && { type, ref: refTo(type, type.namespaced ? namespace : '', controller.name) };
}
