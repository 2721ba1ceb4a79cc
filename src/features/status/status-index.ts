import { EventEmitter } from 'node:events';
import { SetMap } from '../../util/collections.js';

/**
 * Which objects' status is asked for, as this replica's indexer has found it. Only the indexer writes its maps. Its
 * events ask for a new look at an object's status or a policy's conditions, or say that other types are retained.
 */
export class StatusIndex extends EventEmitter<{ object: [key: string]; policy: [name: string]; types: [] }> {
  /** By object key: the policies that ask. */
  readonly requestedBy = new SetMap<string, string>();
  /** By policy: the objects whose singleton status cannot be returned, each with its count of clusters. */
  readonly miscounted = new Map<string, Map<string, number>>();
  /** By policy that the indexer follows: the version of it that has been indexed to the end, if any has. */
  readonly indexedVersions = new Map<string, string | undefined>();
  /** Types that stay watched although no policy may need them, because some object may still hold a status. */
  readonly retainedTypes = new Set<string>();

  /** Not a message: a crash of the indexer drops its messages, and a Binding or a WorkStatus is listed only once. */
  retainType(type: string): void {
    if (this.retainedTypes.has(type)) return;
    this.retainedTypes.add(type);
    this.emit('types');
  }
}
