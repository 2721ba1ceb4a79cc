import type { KubeObject, ResourceType } from '../../src/api/object.js';
import type { KubeClient } from '../../src/kube/client.js';
import { Reflector } from '../../src/kube/reflector.js';

/** Follows every object of a type by watch, until the client is closed. */
export class Mirror<T> {
  private readonly byUid = new Map<string, KubeObject>();
  private readonly reflector: Reflector<KubeObject>;

  constructor(client: KubeClient, type: ResourceType, onChange: () => void) {
    const record = (events: readonly { deleted: boolean; object: KubeObject }[]): Promise<void> => {
      for (const { deleted, object } of events) {
        if (deleted) this.byUid.delete(object.metadata.uid);
        else this.byUid.set(object.metadata.uid, object);
      }
      onChange();
      return Promise.resolve();
    };
    const replace = (items: KubeObject[]): Promise<void> => {
      this.byUid.clear();
      return record(items.map((object) => ({ deleted: false, object })));
    };
    const sink = { replace, apply: record, health: (): void => undefined };
    this.reflector = new Reflector(client, type, sink, { slim: (object) => object });
  }

  get items(): T[] {
    return [...this.byUid.values()] as T[];
  }

  start(): Promise<void> {
    this.reflector.start();
    return this.reflector.settle();
  }
}
