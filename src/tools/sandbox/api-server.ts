import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeKubeconfig, type Endpoint } from './kubeconfig.js';
import { LOOPBACK } from './port.js';
import { answersOk } from './probe.js';
import { Server } from './server.js';

// The two namespaces are made by a loop that /readyz does not wait for.
const READY_PATHS = ['/readyz', '/api/v1/namespaces/kube-system', '/api/v1/namespaces/default'];

interface Settings {
  name: string;
  dir: string;
  port: number;
  etcdUrl: string;
  flags: readonly string[];
}

export class ApiServer extends Server implements Endpoint {
  readonly name: string;
  readonly url: string;
  /** The bearer token of a user in `system:masters`. */
  readonly token: string = randomBytes(24).toString('hex');
  /** The path of that user's kubeconfig. */
  readonly kubeconfig: string;
  /** The serving certificate and key, which the server makes on its first start. */
  readonly certPath: string;
  readonly keyPath: string;
  readonly serviceAccountKeyPath: string;
  private readonly tokensPath: string;

  constructor(
    program: string,
    private readonly settings: Settings,
  ) {
    const { name, dir, port } = settings;
    super(program, join(dir, 'kube-apiserver.log'));
    this.name = name;
    this.url = `https://${LOOPBACK}:${port}`;
    this.kubeconfig = join(dir, 'kubeconfig');
    this.certPath = join(dir, 'apiserver.crt');
    this.keyPath = join(dir, 'apiserver.key');
    this.serviceAccountKeyPath = join(dir, 'service-account.key');
    this.tokensPath = join(dir, 'tokens.csv');

    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writeFileSync(this.serviceAccountKeyPath, privateKey.export({ type: 'sec1', format: 'pem' }), { mode: 0o600 });
    writeFileSync(this.tokensPath, `${this.token},admin,admin,system:masters\n`, { mode: 0o600 });
  }

  /** The authority that signed the serving certificate; it comes last in that file. */
  get ca(): string {
    const chain = readFileSync(this.certPath, 'utf8');
    return chain.slice(chain.lastIndexOf('-----BEGIN CERTIFICATE-----'));
  }

  override async start(): Promise<void> {
    await super.start();
    if (!existsSync(this.kubeconfig)) writeKubeconfig(this.kubeconfig, this.name, this);
  }

  protected args(): string[] {
    const { dir, port, etcdUrl, flags } = this.settings;
    return [
      `--etcd-servers=${etcdUrl}`,
      `--etcd-prefix=/${this.name}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${port}`,
      `--cert-dir=${dir}`,
      // Endpoints may not hold a loopback address.
      '--endpoint-reconciler-type=none',
      '--service-cluster-ip-range=10.96.0.0/16',
      '--authorization-mode=RBAC',
      `--token-auth-file=${this.tokensPath}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${this.serviceAccountKeyPath}`,
      `--service-account-signing-key-file=${this.serviceAccountKeyPath}`,
      // It would refuse every Pod, since nothing here makes a namespace's default ServiceAccount.
      '--disable-admission-plugins=ServiceAccount',
      '--allow-privileged=true',
      // Without it, a delivered webhook or APIService makes the server dial a Service's address, which is not local.
      '--enable-aggregator-routing=true',
      ...flags,
    ];
  }

  protected async isReady(): Promise<boolean> {
    if (!existsSync(this.keyPath)) return false;
    const options = { ca: this.ca, headers: { authorization: `Bearer ${this.token}` } };
    for (const path of READY_PATHS) {
      if (!(await answersOk(this.url + path, options))) return false;
    }
    return true;
  }
}
