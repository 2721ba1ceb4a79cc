import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { apiVersionOf } from '../../api/identity.js';
import type { KubeObject, ObjectName, ResourceType } from '../../api/object.js';
import { SECRETS, SYSTEM_NAMESPACE } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { isConflict, messageOf } from '../../kube/errors.js';
import { Reflector } from '../../kube/reflector.js';
import { ensureNamespace } from '../../kube/requests.js';
import type { AdmissionRule } from '../../model/admission.js';
import { backoffMs } from '../../util/backoff.js';
import { expiryOf, type KeyPair } from './certificates.js';
import { CONFIGURATIONS, webhooksFor } from './configurations.js';
import { bundleOf, dataOf, handoverDelayMs, keyringIn, replenished, type Keyring, type SecretData } from './keyring.js';
import type { Phase, WebhookSettings } from './settings.js';

const PERIOD_MS = 3_600_000;
const PACE = { baseMs: 10, maxMs: 10_000 };
const CALM_MS = 3 * PACE.maxMs;

/**
 * Keeps the certificates' Secret and the webhook configurations right. Every replica runs one, and none leads: each
 * write is conditional, and whoever loses reads what won.
 */
export class WebhookInstaller {
  onServing: (pair: KeyPair) => void = () => undefined;
  /** It has a certificate, and has tried to publish its authority. */
  ready = false;
  problem: string | undefined;
  /** The last that was stored. It mends the Secret without a change of certificates. */
  private keyring: Keyring | undefined;
  private handover: { readonly cert: string; readonly dueAt: number } | undefined;
  /** A server may store less than it was sent, as one without matchConditions does. Sending it again cannot help. */
  private readonly written = new Map<Phase, { readonly webhooks: object[]; readonly stored: unknown }>();
  private changed = new AbortController();
  private writes = 0;
  private streak = 0;
  private lastBusyAt = -Infinity;

  constructor(
    private readonly client: KubeClient,
    private readonly settings: WebhookSettings,
    private readonly rules: readonly AdmissionRule[],
    private readonly log: Logger,
  ) {}

  /** Resolves once the client is closed. */
  async run(): Promise<void> {
    const { closed } = this.client;
    closed.addEventListener('abort', () => this.changed.abort());
    this.follow(SECRETS, this.settings.secret);
    for (const phase of this.settings.phases) {
      this.follow(CONFIGURATIONS[phase], { name: this.settings.configurationName });
    }
    while (!closed.aborted) {
      const { signal } = (this.changed = new AbortController());
      const writesBefore = this.writes;
      const succeeded = await this.attempt();
      if (!succeeded || this.writes > writesBefore) await pause(this.nextPauseMs(), closed);
      if (succeeded) await pause(this.handover ? this.handover.dueAt - performance.now() : PERIOD_MS, signal);
    }
  }

  private follow(type: ResourceType, { namespace, name }: ObjectName): void {
    const wake = (): Promise<void> => Promise.resolve(this.changed.abort());
    let lastFailure: string | undefined;
    const health = (error: Error | undefined): void => {
      if (error && error.message !== lastFailure) this.log.warn(`Webhooks: ${error.message}`);
      lastFailure = error?.message;
    };
    const apply = (events: readonly unknown[]): Promise<void> => (events.length > 0 ? wake() : Promise.resolve());
    const selector = { namespace, fieldSelector: `metadata.name=${name}`, listMetadataOnly: true };
    new Reflector(this.client, type, { replace: wake, apply, health }, { ...selector, slim: () => undefined }).start();
  }

  private async attempt(): Promise<boolean> {
    try {
      await this.reconcile();
      this.problem = undefined;
      return true;
    } catch (error) {
      if (isConflict(error) || this.client.closed.aborted) return false;
      const problem = `The webhooks may not be called: ${messageOf(error)}`;
      if (problem !== this.problem) this.log.warn(problem);
      this.problem = problem;
      return false;
    } finally {
      this.ready = this.keyring !== undefined;
    }
  }

  private async reconcile(): Promise<void> {
    const { phases, configurationName: name } = this.settings;
    // Read before the Secret: a bundle that is out of date then meets a conflict, and never replaces a newer one.
    const found = await Promise.all(phases.map((phase) => this.client.get(CONFIGURATIONS[phase], { name })));
    const keyring = await this.reconcileSecret();
    const writes = phases.map((phase, index) => this.reconcileConfiguration(phase, found[index], keyring));
    for (const outcome of await Promise.allSettled(writes)) if (outcome.status === 'rejected') throw outcome.reason;
    if (keyring.next?.cert === this.handover?.cert) return;
    const dueAt = performance.now() + handoverDelayMs(keyring, Date.now());
    this.handover = keyring.next && { cert: keyring.next.cert, dueAt };
  }

  private async reconcileSecret(): Promise<Keyring> {
    const secret = await this.client.get(SECRETS, this.settings.secret);
    const stored = keyringIn(secret?.data as SecretData | undefined);
    const keyring = await replenished(this.handedOver(stored) ?? this.keyring, this.settings.host, Date.now());
    if (keyring !== stored) {
      if (secret === undefined) await ensureNamespace(this.client, SYSTEM_NAMESPACE);
      await this.write(SECRETS, this.settings.secret, { data: dataOf(keyring) }, secret);
    }
    const before = this.keyring?.serving.cert;
    if (keyring.serving.cert !== before) {
      this.onServing(keyring.serving);
      const expires = new Date(expiryOf(keyring.serving.cert)).toISOString();
      this.log.info({ expires }, 'Loaded a certificate for the webhooks');
    }
    this.keyring = keyring;
    return keyring;
  }

  private handedOver(keyring: Keyring | undefined): Keyring | undefined {
    const { handover } = this;
    if (!keyring?.next || keyring.next.cert !== handover?.cert || performance.now() < handover.dueAt) return keyring;
    return { authorities: keyring.authorities, serving: keyring.next };
  }

  private async reconcileConfiguration(phase: Phase, found: KubeObject | undefined, keyring: Keyring): Promise<void> {
    const { target, configurationName: name } = this.settings;
    const webhooks = webhooksFor(phase, this.rules, target, bundleOf(keyring));
    if (isDeepStrictEqual(found?.webhooks, webhooks)) return;
    if (found && isDeepStrictEqual(this.written.get(phase), { webhooks, stored: found.webhooks })) return;
    const answer = await this.write(CONFIGURATIONS[phase], { name }, { webhooks }, found);
    this.written.set(phase, { webhooks, stored: answer.webhooks });
  }

  private async write(type: ResourceType, at: ObjectName, fields: object, found?: KubeObject): Promise<KubeObject> {
    this.writes += 1;
    const fresh = { apiVersion: apiVersionOf(type), kind: type.kind, metadata: at };
    const written = await (found
      ? this.client.replace(type, at, { ...found, ...fields })
      : this.client.create(type, at.namespace, { ...fresh, ...fields }));
    this.log.info(`${found ? 'Updated' : 'Created'} the ${type.kind} ${at.name}`);
    return written;
  }

  /** Writes slow down as failures do, since replicas that disagree, as in a rollout, undo each other's. */
  private nextPauseMs(): number {
    const now = performance.now();
    this.streak = now - this.lastBusyAt > CALM_MS ? 1 : this.streak + 1;
    this.lastBusyAt = now;
    return backoffMs(this.streak, PACE);
  }
}

async function pause(delayMs: number, signal: AbortSignal): Promise<void> {
  await sleep(Math.max(delayMs, 1), undefined, { signal }).catch(() => undefined);
}
