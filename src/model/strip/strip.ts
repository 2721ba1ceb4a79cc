import { HELD_REMOVALS, LAST_APPLIED, STATUS_LABELS } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { groupKind } from '../object-id.js';
import { without, type Stripped } from './fields.js';
import { KIND_RULES } from './kinds.js';

/**
 * The object as a member should get it: what the user chose, without what the hub filled in.
 * Pass it with its `managedFields`, which tell the two apart. The result shares values with the input.
 */
export function stripForDelivery(object: KubeObject): Record<string, unknown> {
  const { name, namespace, labels, annotations } = object.metadata;
  const copy: Stripped = {
    ...object,
    metadata: {
      name,
      ...(namespace ? { namespace } : {}),
      labels: without(labels, STATUS_LABELS),
      annotations: without(annotations, [LAST_APPLIED, HELD_REMOVALS]),
    },
  };
  delete copy.status;

  KIND_RULES.get(groupKind(object))?.(copy, object);

  // The server drops these from a manifest when empty, so the stored work would never equal the wanted one.
  if (Object.keys(copy.metadata.labels ?? {}).length === 0) delete copy.metadata.labels;
  if (Object.keys(copy.metadata.annotations ?? {}).length === 0) delete copy.metadata.annotations;
  return copy;
}
