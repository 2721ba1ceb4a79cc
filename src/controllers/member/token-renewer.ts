import { SECRETS } from '../../api/well-known.js';
import type { Cache } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import type { KubeClient } from '../../kube/client.js';
import { secretBody, secretOf, showSecretOf, type Credentials } from '../../kube/member-secret.js';
import { expiryOf, requestToken, type Token } from '../../kube/token.js';
import { Task } from '../../runtime/task.js';
import type { MemberDependencies } from './dependencies.js';

// If the member's clock is far behind, every new token looks old at once and would be renewed without pause.
const MIN_AGE_MS = 60_000;

/** Replaces a member's token halfway through its life, or sooner if its Secret asks. */
export class TokenRenewer {
  private readonly task: Task;
  private renewedAt = 0;
  private attempted: Token | undefined;

  constructor(
    private readonly deps: MemberDependencies,
    private readonly secrets: Cache<Credentials>,
  ) {
    this.task = new Task(deps.io);
  }

  /** Why the token in use is overdue, if it is. */
  get failure(): string | undefined {
    const [credentials] = this.secrets.items.values();
    const token = credentials && this.dueToken(credentials);
    if (token === undefined || token.text !== this.attempted?.text || this.task.error === undefined) return undefined;
    const expires = `The token in ${showSecretOf(this.deps.name)} expires at ${expiryOf(token).toISOString()}`;
    return `${expires} and cannot be renewed: ${this.task.error}. If that lasts, run bindery join again.`;
  }

  /** Renewal starts halfway, so a token in the last quarter of its life has been overdue for long. */
  get expiry(): { readonly expiresAt: string; readonly expiring: boolean } | undefined {
    const [credentials] = this.secrets.items.values();
    const token = credentials?.renewal?.token;
    if (token === undefined) return undefined;
    const end = expiryOf(token);
    return { expiresAt: end.toISOString(), expiring: end.getTime() - Date.now() < token.lifeMs / 4 };
  }

  /** It needs no timer, since it is called after each probe of the member. */
  reconcile(credentials: Credentials, member: KubeClient): void {
    const token = this.dueToken(credentials);
    if (token === undefined || !this.task.free) return;
    this.attempted = token;
    this.task.run(this.renew(credentials, token, member), (fresh) => {
      this.renewedAt = Date.now();
      this.deps.io.note(`Renewed the token, which now lasts until ${expiryOf(fresh).toISOString()}`);
    });
  }

  private dueToken({ renewal }: Credentials): Token | undefined {
    if (renewal === undefined) return undefined;
    const { token, after } = renewal;
    const halfway = Math.max(token.issuedAt + token.lifeMs / 2, this.renewedAt + MIN_AGE_MS);
    return Date.now() >= Math.min(after, halfway) ? token : undefined;
  }

  private async renew(credentials: Credentials, old: Token, member: KubeClient): Promise<Token> {
    const { kubeconfig, memberUid, askedMs, uid, resourceVersion } = credentials;
    const fresh = await requestToken(member, old.account, askedMs ?? old.lifeMs);
    const renewed = kubeconfig.replaceAll(old.text, fresh.text);
    const body = secretBody(renewed, fresh, { memberUid }, { uid, resourceVersion });
    const secret = secretOf(this.deps.name);
    await writeThrough(this.secrets, secret, credentials, this.deps.its.mergePatch(SECRETS, secret, body));
    return fresh;
  }
}
