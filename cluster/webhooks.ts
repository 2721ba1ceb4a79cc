import { Keeper } from '../src/admission/keeper.js';
import { guardedKinds } from '../src/admission/kinds.js';
import { review } from '../src/admission/review.js';
import type { WebhookSettings } from '../src/admission/settings.js';
import type { Catalog } from '../src/store/catalog.js';
import type { Connections } from './connect.js';
import type { Listener } from './listeners.js';
import { webhookRoutes } from './webhook-routes.js';

/** One replica's part in the admission webhooks. It needs no shard and no Redis. */
export class Webhooks {
  readonly endpoint: Pick<Listener, 'handler' | 'tls'>;
  private readonly keeper: Keeper;

  constructor(
    { wds, settings: { apiGroups }, resources, log }: Connections,
    settings: WebhookSettings,
    currentCatalog: () => Catalog | undefined,
  ) {
    const kinds = guardedKinds(resources?.settings);
    this.keeper = new Keeper(wds, settings, kinds, log);
    this.endpoint = {
      handler: webhookRoutes(settings.phases, (phase, request) => {
        const catalog = currentCatalog();
        return catalog && review(phase, request, kinds, { catalog, apiGroups });
      }),
      tls: (use) => (this.keeper.onServing = use),
    };
  }

  /** Call once the endpoint is served. It works until the WDS's client is closed. */
  start(): void {
    void this.keeper.run();
  }

  readiness(): { ready: boolean; notes: string[] } {
    const { ready, trouble } = this.keeper;
    const note = trouble ?? (ready ? undefined : 'Setting up the webhooks.');
    return { ready, notes: note === undefined ? [] : [note] };
  }
}
