import { STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';

const REASONS: Record<number, string> = { 410: 'Expired', 422: 'Invalid', 500: 'InternalError', 504: 'Timeout' };

export function statusBody(code: number, message: string) {
  const reason = REASONS[code] ?? STATUS_CODES[code]?.replaceAll(' ', '');
  return { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, code };
}

/** Relays one watch in whole events, so that an injected event never lands inside another. */
export class WatchStream {
  private buffered = '';
  private pauses = 0;
  private serverHasClosed = false;

  constructor(
    private readonly fromServer: IncomingMessage,
    private readonly toClient: ServerResponse,
  ) {
    toClient.flushHeaders();
    toClient.on('close', () => fromServer.destroy());
    fromServer.setEncoding('utf8');
    fromServer.on('data', (chunk: string) => {
      this.buffered += chunk;
      this.flush();
    });
    fromServer.on('close', () => {
      this.serverHasClosed = true;
      this.flush();
    });
  }

  /** Holds back events, and the end of the stream too. */
  pauseUntil(released: Promise<void>) {
    this.pauses++;
    void released.then(() => {
      this.pauses--;
      this.flush();
    });
  }

  expire() {
    this.toClient.end(`${JSON.stringify({ type: 'ERROR', object: statusBody(410, 'too old resource version') })}\n`);
  }

  destroy() {
    this.toClient.destroy();
  }

  private flush() {
    if (this.pauses > 0 || this.toClient.writableEnded || this.toClient.destroyed) return;
    const whole = this.buffered.lastIndexOf('\n') + 1;
    if (whole > 0) this.toClient.write(this.buffered.slice(0, whole));
    this.buffered = this.buffered.slice(whole);
    if (!this.serverHasClosed) return;
    if (this.fromServer.complete) this.toClient.end();
    else this.toClient.socket?.destroySoon();
  }
}
