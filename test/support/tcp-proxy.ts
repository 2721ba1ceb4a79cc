import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** Stands between a client and a server on loopback, to cut the line. */
export class TcpProxy {
  private readonly sockets = new Set<Socket>();
  private state: 'open' | 'silent' | 'refusing' = 'open';
  private readonly server = createServer((client) => this.accept(client));

  private constructor(
    private readonly target: number,
    private readonly rewrite?: (reply: string) => string,
  ) {}

  /** `rewrite` changes each chunk that the server sends. */
  static async start(targetPort: number, rewrite?: (reply: string) => string): Promise<TcpProxy> {
    const proxy = new TcpProxy(targetPort, rewrite);
    await once(proxy.server.listen(0, '127.0.0.1'), 'listening');
    return proxy;
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** A partition: connections stay open at both ends and carry nothing, not even their closing. */
  silence() {
    this.state = 'silent';
  }

  /** As when the process at one end dies. */
  refuse() {
    this.state = 'refusing';
    this.dropAll();
  }

  /** Connections that have lost bytes are of no more use, so they break. */
  heal() {
    if (this.state !== 'open') this.dropAll();
    this.state = 'open';
  }

  close() {
    this.refuse();
    this.server.close();
  }

  private accept(client: Socket) {
    this.keep(client);
    if (this.state === 'refusing') client.destroy();
    if (this.state !== 'open') return void client.resume();
    const upstream = this.keep(connect(this.target, '127.0.0.1'));
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      const rewrite = from === upstream ? this.rewrite : undefined;
      from.on(
        'data',
        (data) => this.state === 'open' && to.write(rewrite?.(data.toString('latin1')) ?? data, 'latin1'),
      );
      from.on('close', () => this.state === 'open' && to.end());
    }
  }

  private keep(socket: Socket): Socket {
    this.sockets.add(socket);
    return socket
      .setNoDelay()
      .on('error', () => undefined)
      .on('close', () => this.sockets.delete(socket));
  }

  private dropAll() {
    for (const socket of this.sockets) socket.destroy();
  }
}
