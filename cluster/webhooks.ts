import { resourceSettingsFrom } from '../src/features/resources/settings.js';
import type { Hub } from '../src/hub/hub.js';
import type { ResourceOptions } from '../src/model/settings.js';
import { Keeper } from '../src/tools/admission/keeper.js';
import { guardedKinds } from '../src/tools/admission/kinds.js';
import { review } from '../src/tools/admission/review.js';
import type { WebhookSettings } from '../src/tools/admission/settings.js';
import type { Connections } from './connect.js';
import type { Listener } from './http/listeners.js';
import { webhookRoutes } from './http/webhook-routes.js';

/** One replica's part in the admission webhooks. It needs no shard and no Redis. */
export class Webhooks {
  readonly endpoint: Pick<Listener, 'handler' | 'tls'>;
  private readonly keeper: Keeper;

  constructor(
    { wds, settings: { apiGroups, controllers }, log }: Connections,
    settings: WebhookSettings,
    resources: ResourceOptions | undefined,
    currentHub: () => Hub | undefined,
  ) {
    const kinds = guardedKinds(
      controllers.includes('resources') ? resourceSettingsFrom(resources) : undefined,
      controllers.includes('addons'),
    );
    this.keeper = new Keeper(wds, settings, kinds, log);
    this.endpoint = {
      handler: webhookRoutes(settings.phases, (phase, request) => {
        const hub = currentHub();
        const registrations = hub?.addons && [...hub.addons.stored.items.values()];
        return hub && review(phase, request, kinds, { catalog: hub.catalog, apiGroups, registrations });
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
