import type { Metadata } from '../../api/object.js';
import { CLUSTERS } from '../../api/well-known.js';
import { messageOf } from '../../kube/errors.js';
import { isDirect } from '../../model/cluster-record.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { manifestOf } from '../../model/work/manifest.js';
import { Task } from '../../runtime/task.js';
import { quote } from '../../util/text.js';
import { renderingOf, type Rendering } from './addon-work.js';
import { GARDEN_NAMESPACE, ROLE_LABEL, ROLES, type AddonDependencies } from './addons.js';
import type { ControllerDeployment } from './api.js';
import { inputsHash, type Chart, type Target } from './chart.js';
import { Failure } from './failures.js';
import type { RegistryAccess } from './oci.js';
import { missingDeployment } from './registration.js';

const KEYS = { pullSecret: '.dockerconfigjson', caBundle: 'bundle.crt' } as const;
// These may pass by themselves. Any other failure waits for a change, since helm would only say the same again.
const TRANSIENT = ['PullFailed', 'HelmUnavailable', 'MemberUnread'];
const RETRY_MS = 5_000;

interface Loaded {
  readonly chart: Chart;
  readonly target: Target;
  readonly inputs: string;
  /** With the member's version, which a chart may refuse without reading it. */
  readonly attempt: string;
}

/** The chart of one add-on for one member: loaded when its inputs may have changed, rendered only when asked. */
export class ChartSource {
  invalid: Failure | undefined;
  private basis = '';
  private loaded: Loaded | undefined;
  private rendered: Rendering | undefined;
  /** The inputs that `invalid` is about, if it was rendering them that failed. */
  private failedInputs: string | undefined;

  constructor(
    private readonly deps: AddonDependencies,
    private readonly registration: string,
    private readonly signal: AbortSignal,
    private readonly task = new Task(deps.io),
  ) {}

  /** The hash of the present chart and values. Undefined while that is not known; `invalid` may say why. */
  inputs(deploymentName: string, member: ObjectInfo): string | undefined {
    const { deployments, secrets } = this.deps.addons;
    const deployment = deployments.items.get(deploymentName);
    const { pullSecretRef, caBundleSecretRef } = deployment?.helm?.ociRepository ?? {};
    const named = { pullSecret: pullSecretRef?.name, caBundle: caBundleSecretRef?.name };
    if ((named.pullSecret ?? named.caBundle) !== undefined && !secrets.synced && !secrets.failure) return undefined;
    const versions = Object.values(named).map((name) => secrets.items.get(name ?? '')?.resourceVersion);
    const { uid, generation } = deployment?.metadata ?? {};
    const basis = JSON.stringify([deploymentName, uid, generation, versions, member.resourceVersion]);
    if (basis === this.basis) return this.loaded?.inputs;
    if (this.task.running) return undefined;
    this.basis = basis;
    this.loaded = undefined;
    const access = this.accessBy(named, deploymentName);
    if (deployment === undefined) {
      this.fail(new Failure('DeploymentMissing', missingDeployment(deploymentName)));
    } else if (access instanceof Failure) {
      this.fail(access);
    } else {
      this.attempt(this.load(deployment, access), (loaded) => {
        this.loaded = loaded;
        // A chart that failed to render is still invalid, although it loads.
        if (loaded.attempt !== this.failedInputs) this.invalid = this.failedInputs = undefined;
      });
    }
    return undefined;
  }

  /** Undefined until helm has run. */
  rendering(member: ObjectInfo): Rendering | undefined {
    const { loaded } = this;
    if (loaded === undefined || this.task.running || this.failedInputs === loaded.attempt) return undefined;
    if (this.rendered?.inputs === loaded.inputs) return this.rendered;
    const { caches } = this.deps;
    const isNamespaced = (group: string, kind: string): boolean =>
      caches.catalog.findKind(`${group}/`, kind)?.namespaced ?? true;
    const rendering = this.deps.addons.renderer
      .render(loaded.chart, loaded.target, isNamespaced, this.signal)
      .then((manifests) => renderingOf(this.deps, loaded.inputs, manifests.map(manifestOf), !isDirect(member)));
    const done = (rendered: Rendering): void => {
      this.rendered = rendered;
      this.invalid = this.failedInputs = undefined;
      this.deps.io.note(`Rendered the chart of add-on ${this.registration}`);
    };
    this.attempt(rendering, done, loaded.attempt);
    return undefined;
  }

  private async load(deployment: ControllerDeployment, access: RegistryAccess): Promise<Loaded> {
    const { verifier, name } = this.deps;
    const [chart, member] = await Promise.all([
      this.deps.addons.renderer.load(deployment, access, this.signal),
      // The cache has neither all its annotations nor its version.
      verifier.its
        .get<{ metadata: Metadata; status?: { version?: { kubernetes?: string } } }>(CLUSTERS, { name })
        .catch((error: unknown) => Promise.reject(new Failure('MemberUnread', messageOf(error)))),
    ]);
    const { labels, annotations } = member?.metadata ?? {};
    const seed = { name, labels, annotations, kubernetesVersion: member?.status?.version?.kubernetes };
    const target = { registration: this.registration, seed };
    const inputs = inputsHash(chart, target);
    return { chart, target, inputs, attempt: `${inputs} ${seed.kubernetesVersion}` };
  }

  private accessBy(named: Record<keyof typeof KEYS, string | undefined>, deployment: string): RegistryAccess | Failure {
    const access: Partial<Record<keyof RegistryAccess, Buffer>> = {};
    for (const use of ['pullSecret', 'caBundle'] as const) {
      const name = named[use];
      if (name === undefined) continue;
      const secret = this.deps.addons.secrets.items.get(name);
      const encoded = secret?.role === ROLES[use] ? secret.data[KEYS[use]] : undefined;
      if (encoded === undefined) {
        const message =
          `ControllerDeployment ${quote(deployment)} needs Secret ${quote(name)} in namespace ${GARDEN_NAMESPACE}, ` +
          `with the key ${KEYS[use]} and the label ${ROLE_LABEL}=${ROLES[use]}. ` +
          (this.deps.addons.secrets.failure?.error.message ?? '');
        return new Failure('SecretMissing', message.trimEnd());
      }
      access[use] = Buffer.from(encoded, 'base64');
    }
    return access;
  }

  private attempt<T>(work: Promise<T>, done: (value: T) => void, inputs?: string): void {
    const outcome = work.catch((error: unknown) =>
      error instanceof Failure ? error : new Failure('ChartInvalid', `Cannot deliver the chart: ${messageOf(error)}.`),
    );
    this.task.run(outcome, (result) => {
      if (!(result instanceof Failure)) return done(result);
      // An outage of the hub is no fault of the chart's.
      if (result.reason !== 'MemberUnread') this.fail(result, inputs);
      if (!TRANSIENT.includes(result.reason)) return;
      this.deps.io.after(RETRY_MS, () => {
        this.basis = '';
        this.failedInputs = undefined;
      });
    });
  }

  private fail(invalid: Failure, inputs?: string): void {
    this.failedInputs = inputs;
    if (invalid.message !== this.invalid?.message) this.deps.io.fail(`Add-on ${this.registration}: ${invalid.message}`);
    this.invalid = invalid;
  }
}
