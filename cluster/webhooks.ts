import type { Catalog } from '../src/model/catalog.js';
import { WebhookInstaller } from '../src/tools/admission/installer.js';
import { review } from '../src/tools/admission/review.js';
import { admissionRules } from '../src/tools/admission/rules.js';
import type { WebhookSettings } from '../src/tools/admission/settings.js';
import type { Connections } from './connect.js';
import type { Listener } from './http/listeners.js';
import { webhookRoutes } from './http/webhook-routes.js';

/** One replica's part in the admission webhooks. It needs no shard and no Redis. */
export class Webhooks {
  readonly endpoint: Pick<Listener, 'handler' | 'tls'>;
  private readonly installer: WebhookInstaller;

  constructor(
    { wds, settings: { apiGroups }, features, log }: Connections,
    settings: WebhookSettings,
    currentCatalog: () => Catalog | undefined,
  ) {
    const rules = admissionRules(features.flatMap(({ admission }) => admission ?? []));
    this.installer = new WebhookInstaller(wds, settings, rules, log);
    this.endpoint = {
      handler: webhookRoutes(settings.phases, (phase, request) => {
        const catalog = currentCatalog();
        return catalog && review(phase, request, rules, { catalog, apiGroups });
      }),
      tls: (use) => (this.installer.onServing = use),
    };
  }

  /** Call once the endpoint is served. It works until the WDS's client is closed. */
  start(): void {
    void this.installer.run();
  }

  readiness(): { ready: boolean; notes: string[] } {
    const { ready, problem } = this.installer;
    const note = problem ?? (ready ? undefined : 'Setting up the webhooks.');
    return { ready, notes: note === undefined ? [] : [note] };
  }
}
