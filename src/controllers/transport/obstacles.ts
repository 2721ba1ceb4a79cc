import { obtain } from '../../util/collections.js';

const MAX_SHOWN = 10;

/** Why objects cannot be delivered as their policy would have them, by object and cluster. */
export class Obstacles {
  private readonly byObject = new Map<string, Map<string, string>>();
  private shown: string[] | undefined;

  constructor(private readonly describeRest: (count: number) => string) {}

  note(key: string, cluster: string, message: string): void {
    const byCluster = obtain(this.byObject, key, () => new Map<string, string>());
    if (byCluster.get(cluster) !== message) this.shown = undefined;
    byCluster.set(cluster, message);
  }

  clear(key: string, cluster: string): void {
    const byCluster = this.byObject.get(key);
    if (byCluster?.delete(cluster)) this.shown = undefined;
    if (byCluster?.size === 0) this.byObject.delete(key);
  }

  clearObject(key: string): void {
    if (this.byObject.delete(key)) this.shown = undefined;
  }

  clearCluster(cluster: string): void {
    for (const key of this.byObject.keys()) this.clear(key, cluster);
  }

  concern(cluster: string): boolean {
    for (const byCluster of this.byObject.values()) if (byCluster.has(cluster)) return true;
    return false;
  }

  /** Sorted, so that a restart reports them as they were. */
  messages(): string[] {
    if (this.shown) return this.shown;
    const all = [...new Set([...this.byObject.values()].flatMap((byCluster) => [...byCluster.values()]))].sort();
    const more = all.length > MAX_SHOWN ? [this.describeRest(all.length - MAX_SHOWN)] : [];
    return (this.shown = [...all.slice(0, MAX_SHOWN), ...more]);
  }
}
