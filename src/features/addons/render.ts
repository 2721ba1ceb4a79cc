import pLimit from 'p-limit';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { isRecord, stringifyJson } from '../../util/json.js';
import { digest, quote } from '../../util/text.js';
import type { ControllerDeployment } from './api.js';
import { namespaceOf, openArchive, templateArgs, valuesFor, type Archive, type Chart, type Target } from './chart.js';
import { explainRender, Failure, refusesIdentity } from './failures.js';
import { MAX_OUTPUT_MIB, runHelm, type HelmSettings, type Outcome } from './helm.js';
import { manifestsFrom, type IsNamespaced } from './manifests.js';
import { pull, referenceOf, type RegistryAccess } from './oci.js';
import { SharedResults, unlessAborted } from './shared-results.js';

const TIMEOUT_MS = 60_000;
const AT_ONCE = 2;
const CHARTS_KEPT = 64;

/** One serves a whole process. Its methods reject with a Failure, or with the reason of their signal. */
export class Renderer {
  private readonly settings: HelmSettings;
  private readonly archives = new SharedResults<Archive>(CHARTS_KEPT);
  // Two queues, so that a registry that hangs delays no chart that is at hand.
  private readonly pulls = pLimit(AT_ONCE);
  private readonly renderings = pLimit(AT_ONCE);

  constructor({ helmPath, timeoutMs = TIMEOUT_MS }: Partial<HelmSettings> = {}) {
    this.settings = { helmPath, timeoutMs };
  }

  /** Decodes or pulls the deployment's chart, unless that has been done already. */
  load(deployment: ControllerDeployment, access: RegistryAccess = {}, signal?: AbortSignal): Promise<Chart> {
    const { name } = deployment.metadata;
    return naming(name, async () => {
      const values = deployment.helm?.values ?? {};
      if (!isRecord(values)) throw new Failure('ChartInvalid', 'helm.values is not a map; give it keys and values');
      const { origin, rawChart } = sourceOf(deployment);
      // What one set of credentials has pulled is not for a deployment that lacks them.
      const grants = [access.pullSecret, access.caBundle].map((bytes) => Buffer.from(bytes ?? []).toString('hex'));
      const key = digest([origin, ...grants].join(' '), 64);
      const open = async (shared: AbortSignal): Promise<Archive> => {
        if (rawChart !== undefined) return openArchive(Buffer.from(rawChart, 'base64'));
        return openArchive(await this.pulls(() => pull(this.settings, origin, access, shared)));
      };
      return { deployment: name, origin, archive: await this.archives.get(key, open, signal), values };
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

  private template(chart: Chart, target: Target, values: object, signal?: AbortSignal): Promise<Outcome> {
    const files = { 'chart.tgz': chart.archive.bytes };
    const run = { args: templateArgs(target), files, stdin: asYaml(values), signal };
    return runHelm(this.settings, run, (outcome) => outcome);
  }

  private explain(outcome: Exclude<Outcome, { type: 'done' }>, { archive }: Chart): string {
    if (outcome.type === 'failed') return explainRender(outcome.stderr, archive.actions);
    if (outcome.type === 'tooLarge') return `the manifests come to more than ${MAX_OUTPUT_MIB} MiB; split the chart`;
    return `helm took over ${this.settings.timeoutMs / 1000} s; look for a long loop in the templates`;
  }
}

function sourceOf({ helm }: ControllerDeployment): { origin: string; rawChart?: string } {
  const { rawChart, ociRepository } = helm ?? {};
  const isRaw = typeof rawChart === 'string' && !ociRepository;
  if (isRaw) return { origin: digest(rawChart.replace(/\s/g, ''), 64), rawChart };
  if (ociRepository && !rawChart) return { origin: referenceOf(ociRepository) };
  throw new Failure('ChartInvalid', 'it needs one chart; give either helm.rawChart or helm.ociRepository');
}

/** The deployment is named only here, since several may share the pull that failed. */
async function naming<T>(deployment: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    throw new Failure(error.reason, `Cannot render ControllerDeployment ${quote(deployment)}: ${error.message}.`);
  }
}

/** JSON, with the characters escaped that YAML refuses or takes for a line break. */
function asYaml(values: object): string {
  const escape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return stringifyJson(values).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}
