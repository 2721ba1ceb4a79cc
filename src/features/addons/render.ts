import pLimit from 'p-limit';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { isRecord, stringifyJson } from '../../util/json.js';
import { digest, quote } from '../../util/text.js';
import type { ControllerDeployment } from './api.js';
import { openArchive, type Archive, type Chart } from './chart.js';
import { explainRender, Failure, refusesIdentity, type Reason } from './failures.js';
import { MAX_OUTPUT_MIB, runHelm, type HelmSettings, type Outcome } from './helm.js';
import { kubeVersionOf, namespaceOf, releaseOf, valuesFor, type Target } from './inputs.js';
import { manifestsFrom, type IsNamespaced } from './manifests.js';
import { pull, referenceOf, type RegistryAccess } from './oci.js';
import { SharedResults, unlessAborted } from './shared-results.js';

const TIMEOUT_MS = 60_000;
const AT_ONCE = 2;
const CHARTS_KEPT = 64;

interface RendererOptions {
  /** The default is the `helm` on PATH. */
  readonly helmPath?: string;
  /** For one run of helm. */
  readonly timeoutMs?: number;
}

/** Its message never quotes values, credentials or rendered data. */
export class ChartError extends Error {
  readonly reason: Reason;

  constructor(deployment: string, { reason, message }: Failure) {
    super(`Cannot render ControllerDeployment ${quote(deployment)}: ${message}.`);
    this.reason = reason;
  }
}

/** One serves a whole process. Its methods reject with a ChartError, or with the reason of their signal. */
export class Renderer {
  private readonly settings: HelmSettings;
  private readonly archives = new SharedResults<Archive>(CHARTS_KEPT);
  // Two queues, so that a registry that hangs delays no chart that is at hand.
  private readonly pulls = pLimit(AT_ONCE);
  private readonly renderings = pLimit(AT_ONCE);

  constructor({ helmPath, timeoutMs = TIMEOUT_MS }: RendererOptions = {}) {
    this.settings = { path: helmPath, timeoutMs };
  }

  /** Decodes or pulls the deployment's chart, unless that has been done already. */
  load(deployment: ControllerDeployment, access: RegistryAccess = {}, signal?: AbortSignal): Promise<Chart> {
    const { name } = deployment.metadata;
    return naming(name, async () => {
      const values = deployment.helm?.values ?? {};
      if (!isRecord(values)) throw new Failure('ChartInvalid', 'helm.values is not a map; give it keys and values');
      const { origin, fetch } = this.sourceOf(deployment, access);
      // What one set of credentials has pulled is not for a deployment that lacks them.
      const grants = [access.pullSecret, access.caBundle].map((bytes) => Buffer.from(bytes ?? []).toString('hex'));
      const key = digest([origin, ...grants].join(' '), 64);
      const archive = await this.archives.get(key, async (shared) => openArchive(await fetch(shared)), signal);
      return { deployment: name, origin, archive, values };
    });
  }

  /** Every call runs helm, so a chart with random parts gives another result each time. See `inputsHash`. */
  render(chart: Chart, target: Target, isNamespaced: IsNamespaced, signal?: AbortSignal): Promise<DecodedManifest[]> {
    const work = async (): Promise<DecodedManifest[]> => {
      let outcome = await this.template(chart, target, valuesFor(chart, target.seed), signal);
      // A chart that was not written for Gardener may forbid the values that it does not know.
      if (outcome.type === 'failed' && refusesIdentity(outcome.stderr)) {
        outcome = await this.template(chart, target, chart.values, signal);
      }
      if (outcome.type !== 'done') throw new Failure('RenderFailed', this.explain(outcome, chart));
      return manifestsFrom(outcome.stdout, namespaceOf(target.registration), isNamespaced);
    };
    return naming(chart.deployment, () => unlessAborted(this.renderings(work), signal));
  }

  private sourceOf(
    { helm }: ControllerDeployment,
    access: RegistryAccess,
  ): { origin: string; fetch: (signal: AbortSignal) => Uint8Array | Promise<Uint8Array> } {
    const { rawChart, ociRepository } = helm ?? {};
    if (typeof rawChart === 'string' && !ociRepository) {
      return { origin: digest(rawChart.replace(/\s/g, ''), 64), fetch: () => Buffer.from(rawChart, 'base64') };
    }
    if (rawChart || !ociRepository) {
      throw new Failure('ChartInvalid', 'it needs one chart; give either helm.rawChart or helm.ociRepository');
    }
    const origin = referenceOf(ociRepository);
    return { origin, fetch: (signal) => this.pulls(() => pull(this.settings, origin, access, signal)) };
  }

  private template(chart: Chart, target: Target, values: object, signal?: AbortSignal): Promise<Outcome> {
    const version = kubeVersionOf(target.seed);
    const args = ['template', '--include-crds', '--skip-tests', '--values=-'];
    args.push(`--namespace=${namespaceOf(target.registration)}`, ...(version ? [`--kube-version=${version}`] : []));
    args.push('--', releaseOf(target.registration), './chart.tgz');
    const run = { args, files: { 'chart.tgz': chart.archive.bytes }, stdin: asYaml(values), signal };
    return runHelm(this.settings, run, (outcome) => outcome);
  }

  private explain(outcome: Exclude<Outcome, { type: 'done' }>, { archive }: Chart): string {
    switch (outcome.type) {
      case 'failed':
        return explainRender(outcome.stderr, archive.actions);
      case 'tooSlow':
        return `helm took over ${this.settings.timeoutMs / 1000} s; look for a long loop in the templates`;
      case 'tooLarge':
        return `the manifests come to more than ${MAX_OUTPUT_MIB} MiB; split the chart`;
    }
  }
}

async function naming<T>(deployment: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof Failure ? new ChartError(deployment, error) : error;
  }
}

/** JSON, with the characters escaped that YAML refuses or takes for a line break. */
function asYaml(values: object): string {
  const escape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return stringifyJson(values).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}
