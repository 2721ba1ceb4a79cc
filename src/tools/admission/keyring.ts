// A renewal takes two steps, so that no certificate is served before the API server trusts it: the next one is stored
// and its authority published; later it replaces the one in use, whose authority stays for replicas that are behind.
import { certificatesIn, covers, expiryOf, hostsOf, isSound, issue, type KeyPair } from './certificates.js';

/** What the replicas share through their Secret. */
export interface Keyring {
  readonly authorities: readonly string[];
  readonly serving: KeyPair;
  readonly next?: KeyPair;
}

export type SecretData = Readonly<Record<string, string | null | undefined>>;

const DAY_MS = 86_400_000;
const LIFETIME_MS = 365 * DAY_MS;
const RENEW_WITHIN_MS = 90 * DAY_MS;
const TRUST_SPREADS_MS = 60_000;

/** Undefined if any part is missing or damaged. */
export function keyringIn(data: SecretData = {}): Keyring | undefined {
  const read = (name: string): string => Buffer.from(data[name] ?? '', 'base64').toString();
  const pairAt = (name: string): KeyPair => ({ cert: read(`${name}.crt`), key: read(`${name}.key`) });
  const authorities = certificatesIn(read('ca.crt'));
  const serving = pairAt('tls');
  if (!isSound(serving, authorities)) return undefined;
  if (!data['next.crt'] && !data['next.key']) return { authorities, serving };
  return isSound(pairAt('next'), authorities) ? { authorities, serving, next: pairAt('next') } : undefined;
}

export function dataOf(keyring: Keyring): SecretData {
  const { serving, next } = keyring;
  return {
    'ca.crt': bundleOf(keyring),
    'tls.crt': base64(serving.cert),
    'tls.key': base64(serving.key),
    ...(next && { 'next.crt': base64(next.cert), 'next.key': base64(next.key) }),
  };
}

/** In base64, as a `caBundle` holds it. */
export function bundleOf({ authorities }: Keyring): string {
  return base64(authorities.join(''));
}

/** The keyring with whatever new certificate it needs now; the same object if it needs none. */
export async function replenished(keyring: Keyring | undefined, host: string, now: number): Promise<Keyring> {
  const extend = async (hosts: readonly string[]): Promise<{ authorities: string[]; pair: KeyPair }> => {
    const { authority, pair } = await issue(hosts, new Date(now + LIFETIME_MS));
    const valid = keyring?.authorities.filter((each) => expiryOf(each) > now) ?? [];
    return { authorities: [...valid, authority], pair };
  };
  const leftMs = keyring ? expiryOf(keyring.serving.cert) - now : 0;
  if (keyring === undefined || leftMs <= 0 || !covers(keyring.serving.cert, host)) {
    // The old hosts stay: during a rollout, replicas with the old address would otherwise replace it again.
    const others = keyring && leftMs > 0 ? hostsOf(keyring.serving.cert) : [];
    const { authorities, pair } = await extend([...others, host]);
    return { authorities, serving: pair };
  }
  if (keyring.next || leftMs > RENEW_WITHIN_MS) return keyring;
  const { authorities, pair } = await extend([host]);
  return { authorities, serving: keyring.serving, next: pair };
}

/** How long after its authority is published the next certificate should take over. */
export function handoverDelayMs({ serving }: Keyring, now: number): number {
  return Math.min(TRUST_SPREADS_MS, (expiryOf(serving.cert) - now) / 4);
}

function base64(text: string): string {
  return Buffer.from(text).toString('base64');
}
