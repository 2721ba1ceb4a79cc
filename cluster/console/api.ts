import { stored } from './dom.js';

const TOKEN_KEY = 'bindery-token';
const TIMEOUT_MS = 5_000;

/** `status` is 0 if no answer came. */
export interface Failure {
  readonly status: number;
  readonly message: string;
}

export type Answer<T> = { data: T; etag: string | undefined } | { failure: Failure } | 'unchanged';

/** Reads the inspection routes. Paths are relative, so the console also works under a proxy's prefix. */
export class Api {
  private token = stored(() => sessionStorage.getItem(TOKEN_KEY)) ?? '';

  constructor(private readonly onRefused: (hadToken: boolean) => void) {}

  /** It is kept for this tab alone, and travels only in a header. */
  useToken(token: string): void {
    this.token = token;
    stored(() => sessionStorage.setItem(TOKEN_KEY, token));
  }

  async get<T>(path: string, etag?: string, timeoutMs = TIMEOUT_MS): Promise<Answer<T>> {
    const { token } = this;
    const headers = new Headers(etag === undefined ? {} : { 'if-none-match': etag });
    // No header can carry other characters, so such a token is left out, and is then refused like any wrong one.
    if (/^[ -~\xa0-\xff]+$/.test(token)) headers.set('authorization', `Bearer ${token}`);
    try {
      const signal = AbortSignal.timeout(timeoutMs);
      const response = await fetch(`api/v1/${path}`, { headers, signal, cache: 'no-store', redirect: 'error' });
      const { ok, status } = response;
      if (status === 304) return 'unchanged';
      if (ok) return { data: (await response.json()) as T, etag: response.headers.get('etag') ?? undefined };
      const { error } = (await response.json().catch(() => ({}))) as { error?: string };
      if (status === 401 && token === this.token) this.onRefused(token !== '');
      return { failure: { status, message: error ?? `It answered ${status}.` } };
    } catch {
      return { failure: { status: 0, message: 'No answer came.' } };
    }
  }
}
