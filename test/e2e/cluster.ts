import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { promisify } from 'node:util';
import type { Json } from '../support/api.js';

const RECONNECT_MS = 500;

// These would send Bindery or Helm to a server other than the one that the kubeconfig names.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(BINDERY_|HELM_KUBE)/.test(name)));

/** Resolves to the program's output. A failure's message has the command and both its streams. */
export async function run(program: string, args: string[], input = ''): Promise<string> {
  const running = promisify(execFile)(program, args, { env, maxBuffer: 2 ** 26 });
  running.child.stdin!.on('error', () => undefined).end(input);
  const { stdout } = await running.catch((error) => {
    throw new Error(`${error.message}${error.stdout ?? ''}`, { cause: error });
  });
  return stdout;
}

/** An API server, as a user reaches it with kubectl. */
export class Cluster {
  constructor(
    private readonly program: string,
    readonly kubeconfig: string,
  ) {}

  kubectl(args: string[], input?: string): Promise<string> {
    return run(this.program, [`--kubeconfig=${this.kubeconfig}`, ...args], input);
  }

  /** Undefined if it does not exist. */
  async get(what: string, namespace = 'default'): Promise<Json> {
    const text = await this.kubectl(['get', what, '-n', namespace, '--ignore-not-found', '-o', 'json']);
    return text === '' ? undefined : JSON.parse(text);
  }

  async list(types: string, namespace: string, selector = ''): Promise<Json[]> {
    return JSON.parse(await this.kubectl(['get', types, '-n', namespace, '-l', selector, '-o', 'json'])).items;
  }

  apply(items: Json[], ...flags: string[]): Promise<string> {
    return this.kubectl(['apply', '-f', '-', ...flags], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  }

  /** kubectl ends when its Pod goes, so it is started again until the returned function is called. */
  forward(namespace: string, service: string, port: number): () => void {
    const args = [`--kubeconfig=${this.kubeconfig}`, '-n', namespace, 'port-forward', '--address=127.0.0.1'];
    let child: ChildProcess;
    let timer: NodeJS.Timeout | undefined;
    const start = () => {
      child = spawn(this.program, [...args, `service/${service}`, `${port}:443`], { env, stdio: 'ignore' });
      child.once('exit', () => (timer = setTimeout(start, RECONNECT_MS)));
    };
    start();
    return () => {
      clearTimeout(timer);
      child.removeAllListeners('exit').kill();
    };
  }
}
