import type { Api, History, Json } from '../support/api.js';

/** The latest state of some collections, by name. Watching costs the servers far less than polling would. */
export class Mirror {
  private readonly objects = new Map<string, Json>();
  private readonly watches = new Map<string, History>();

  constructor(private readonly api: Api) {}

  async follow(collection: string) {
    this.watches.set(collection, await this.api.watch(collection));
  }

  /** The same value is returned until the object changes. */
  get(collection: string, name: string): Json {
    for (const { type, object } of this.watches.get(collection)!.events.splice(0)) {
      const key = `${collection}/${object.metadata.name}`;
      if (type === 'DELETED') this.objects.delete(key);
      else this.objects.set(key, object);
    }
    return this.objects.get(`${collection}/${name}`);
  }

  stop() {
    for (const watch of this.watches.values()) watch.stop();
  }
}
