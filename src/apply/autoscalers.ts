import { groupOf } from '../api/identity.js';
import type { KubeClient } from '../kube/client.js';
import { hasStatus } from '../kube/errors.js';
import type { Named } from '../model/object-id.js';
import type { Address } from './action.js';

const AUTOSCALERS = { group: 'autoscaling', version: 'v1', resource: 'horizontalpodautoscalers' };

type Scaled = Partial<Named>;

/** What HorizontalPodAutoscalers target. The objects of a namespace that are dirty together share one list. */
export class Autoscalers {
  private readonly lists = new Map<string, { startedAt: number; scaled: Promise<Scaled[]> }>();

  constructor(private readonly client: KubeClient) {}

  /** From a list that began after `since`. With no right to see any autoscaler, none targets the object. */
  async target({ type, namespace, name }: Address, since: number): Promise<boolean> {
    if (namespace === undefined) return false;
    let list = this.lists.get(namespace);
    if (list === undefined || list.startedAt <= since) {
      this.lists.set(namespace, (list = { startedAt: performance.now(), scaled: this.scaledIn(namespace) }));
    }
    const refs = (await list.scaled).filter((ref) => ref.name === name && ref.kind === type.kind);
    return refs.some(({ apiVersion }) => !apiVersion || groupOf(apiVersion) === type.group);
  }

  forget(): void {
    this.lists.clear();
  }

  private async scaledIn(namespace: string): Promise<Scaled[]> {
    const scaled: Scaled[] = [];
    const pages = this.client.list<{ spec?: { scaleTargetRef?: Scaled } }>(AUTOSCALERS, { namespace });
    try {
      for await (const { items } of pages) scaled.push(...items.flatMap(({ spec }) => spec?.scaleTargetRef ?? []));
    } catch (error) {
      if (!hasStatus(error, 403, 404)) throw error;
    }
    return scaled;
  }
}
