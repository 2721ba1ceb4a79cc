import { MANAGED_LABEL } from '../../api/marks.js';
import { SECRETS, SYSTEM_NAMESPACE } from '../../api/well-known.js';
import { Target } from '../../apply/target.js';
import { Cache } from '../../cache/cache.js';
import { follow } from '../../cache/follow.js';
import { KubeClient } from '../../kube/client.js';
import { ApiError, messageOf } from '../../kube/errors.js';
import { connectionFromText } from '../../kube/kubeconfig.js';
import { credentialsOf, secretOf, showSecretOf, type Credentials } from '../../kube/member-secret.js';
import { isSameOutage } from '../../kube/outage.js';
import type { Reflector } from '../../kube/reflector.js';
import { probeIdentity } from '../../kube/requests.js';
import { expiryOf } from '../../kube/token.js';
import { Task } from '../../runtime/task.js';
import { backoffMs } from '../../util/backoff.js';
import { storable } from '../../util/text.js';
import { commonVersion } from './common-version.js';
import type { MemberDependencies } from './dependencies.js';
import { Renewal } from './token-renewal.js';

const VERSION_INTERVAL_MS = 60_000;
const VERSION_TIMEOUT_MS = 2_000;
const LONGEST_RETRY_MS = 2_000;

export type Reach =
  | { readonly state: 'unknown' }
  | { readonly state: 'up'; readonly identity: string; readonly version?: string; readonly renewalFailure?: string }
  | { readonly state: 'down'; readonly why: string };

/** The way to one member: follows its kubeconfig Secret, and knows whether it can be reached. */
export class MemberLink {
  reach: Reach = { state: 'unknown' };
  /** Replaced when the kubeconfig is, so that watches use a new token too. */
  target: Target | undefined;
  private readonly secrets: Cache<Credentials>;
  private readonly reflector: Reflector<Credentials>;
  private readonly task: Task;
  private readonly renewal: Renewal;
  private using: Credentials | undefined;
  private probeDue = true;
  private versionReadAt = -Infinity;
  private probes = 0;
  private failures = 0;
  private stopped = false;

  constructor(private readonly deps: MemberDependencies) {
    const { io, its, name } = deps;
    this.task = new Task(io);
    this.secrets = new Cache({
      client: its,
      type: SECRETS,
      namespace: SYSTEM_NAMESPACE,
      fieldSelector: `metadata.name=${secretOf(name).name}`,
      slim: credentialsOf,
    });
    const wake = (): void => io.soon(() => undefined);
    this.secrets.on('change', wake).on('health', wake);
    this.reflector = follow(this.secrets);
    this.renewal = new Renewal(deps, this.secrets);
  }

  get token(): Renewal['expiry'] {
    return this.renewal.expiry;
  }

  /** A request has failed in a way that may mean an outage. */
  suspect(): void {
    if (this.reach.state === 'up') this.probeDue = true;
  }

  reconcile(): void {
    const { synced, failure, items } = this.secrets;
    const where = showSecretOf(this.deps.name);
    const [credentials] = items.values();
    if (credentials?.kubeconfig !== this.using?.kubeconfig || credentials?.memberUid !== this.using?.memberUid) {
      this.disconnect();
      this.using = credentials;
    }
    if (credentials === undefined) {
      if (synced) this.reach = { state: 'down', why: `${where} does not exist; run bindery join.` };
      else if (failure) this.reach = this.following({ state: 'down', why: failure.error.message });
    } else if (this.probeDue && this.task.free) {
      this.probe(credentials, where);
    }
    if (credentials && this.target && this.reach.state === 'up') {
      this.renewal.reconcile(credentials, this.target.client);
      this.reach = { ...this.reach, renewalFailure: this.renewal.failure };
    }
  }

  resync(): void {
    this.reflector.resync();
    this.target?.resync();
    this.versionReadAt = -Infinity;
  }

  stop(): void {
    this.stopped = true;
    this.reflector.stop();
    this.disconnect();
  }

  /** An outage keeps its first wording, since each new one would be written to the hub. */
  private following(found: Reach): Reach {
    const { reach } = this;
    return reach.state === 'down' && found.state === 'down' && isSameOutage(reach.why, found.why) ? reach : found;
  }

  private disconnect(): void {
    this.target?.client.close();
    this.target = undefined;
    this.reach = { state: 'unknown' };
    this.probeDue = true;
    this.failures = 0;
  }

  private probe(credentials: Credentials, where: string): void {
    const { io, settings } = this.deps;
    const intervalMs = settings.readinessProbeIntervalMs;
    const { using } = this;
    this.probeDue = false;
    this.task.run(this.check(credentials, where), (found) => {
      if (this.using !== using) return;
      const reach = this.following(found);
      if (reach.state === 'down' && (this.reach.state !== 'down' || this.reach.why !== reach.why)) io.fail(reach.why);
      if (reach.state === 'up' && this.reach.state === 'down') this.target?.reconnect();
      this.reach = reach;
      this.failures = reach.state === 'up' ? 0 : this.failures + 1;
      const probe = (this.probes += 1);
      const delayMs =
        this.failures === 0 ? intervalMs : backoffMs(this.failures, { maxMs: Math.min(intervalMs, LONGEST_RETRY_MS) });
      io.after(delayMs, () => (this.probeDue ||= probe === this.probes));
    });
  }

  /** Each probe asks who the member is, so that a cluster rebuilt at the same address is not taken for the old one. */
  private async check({ kubeconfig, memberUid, renewal }: Credentials, where: string): Promise<Reach> {
    const { identity, itsIdentity, telemetry } = this.deps;
    const { using } = this;
    try {
      const target = this.target ?? (await this.connect(kubeconfig, where));
      if (this.stopped || this.using !== using) return { state: 'unknown' };
      this.target = target;
      telemetry.meter(target.client, 'member');
      const uid = await probeIdentity(target.client);
      if (uid === identity || uid === itsIdentity) {
        return { state: 'down', why: `${where} leads to the hub itself, which cannot be its own member.` };
      }
      if ((memberUid ?? uid) !== uid) {
        return {
          state: 'down',
          why: `${where} leads to another cluster than the one that joined; run bindery join again, with --replace.`,
        };
      }
      if (target.catalog === undefined) await target.rediscover();
      return { state: 'up', identity: uid, version: await this.version(target.client) };
    } catch (error) {
      if (renewal && error instanceof ApiError && error.status === 401) {
        const expiry = expiryOf(renewal.token);
        const fate = expiry.getTime() < Date.now() ? `expired at ${expiry.toISOString()}` : 'is refused';
        return { state: 'down', why: `The token in ${where} ${fate}; run bindery join again.` };
      }
      return { state: 'down', why: messageOf(error) };
    }
  }

  private async connect(kubeconfig: string, where: string): Promise<Target> {
    const { settings } = this.deps;
    const client = new KubeClient(await connectionFromText(kubeconfig, where), settings.numThreads);
    return new Target(client, MANAGED_LABEL, (wish, served) => commonVersion(this.deps, wish, served));
  }

  /** A member that does not say is still up, and keeps the version that it had. */
  private async version(client: KubeClient): Promise<string | undefined> {
    const known = this.reach.state === 'up' ? this.reach.version : undefined;
    if (known !== undefined && performance.now() - this.versionReadAt < VERSION_INTERVAL_MS) return known;
    this.versionReadAt = performance.now();
    const signal = AbortSignal.timeout(VERSION_TIMEOUT_MS);
    const answer = await client.request<{ gitVersion?: unknown }>('GET', '/version', { signal }).catch(() => undefined);
    return typeof answer?.gitVersion === 'string' ? storable(answer.gitVersion, 100) : known;
  }
}
