// Helm's errors quote values, rendered text and whatever a registry answered. So none is passed on: each is matched
// to words of ours, and a piece of it is shown only if it is a place in the chart or stands in the chart's own source.
import { quote, someOf } from '../../util/text.js';

type HelmReason = 'HelmUnavailable' | 'ChartInvalid' | 'PullFailed' | 'RenderFailed';

/** Why a chart cannot be delivered, and the fix. Its message never quotes values, credentials or rendered data. */
export class Failure extends Error {
  constructor(
    readonly reason: HelmReason | 'DeploymentMissing' | 'SecretMissing' | 'MemberUnread',
    message: string,
  ) {
    super(message);
  }
}

const FILE = String.raw`[\w.+@/-]{1,300}`;
const PLACE = new RegExp(String.raw`^(?:template: |(?:parse|execution) error (?:at|in) \()?(${FILE}):(\d+)`);
const INCLUDED = new RegExp(String.raw`error calling include:\s+(?:template: )?(${FILE}):(\d+)`, 'g');
const BAD_YAML = new RegExp(String.raw`^YAML parse error on (${FILE}):(?: [^:]*: yaml: line (\d+))?`);

const TEMPLATE_CAUSES: [RegExp, string][] = [
  [/^parse error/, 'the template cannot be parsed; correct its syntax and the names of its functions'],
  [/^execution error/, 'the chart refuses its values; correct helm.values'],
  [/nil pointer evaluating/, 'it reads a value that is not set; set it in helm.values, or guard it in the template'],
  [/wrong type|can't evaluate|can't iterate|incompatible types/, 'a value has the wrong type; correct helm.values'],
  [/no template "/, 'it includes a template that is not defined; define it, or correct the name'],
];

const CHART_CAUSES: [RegExp, string][] = [
  [/^chart requires kubeVersion/, "the chart's kubeVersion excludes this member; use a chart that supports it"],
  [/missing in charts\/ directory/, 'the chart lacks a dependency; run "helm dependency build" and package it again'],
  [/^library charts/, 'it is a library chart; use an application chart'],
  [/Chart\.yaml|chart\.metadata/, 'Chart.yaml is missing or invalid; check it with "helm lint" and package it again'],
  [/values\.yaml/, 'the chart\'s values.yaml is invalid; check it with "helm lint" and package it again'],
  [/chart archive|gzipped archive/, 'the archive is not a chart; make it with "helm package"'],
];

const PULL_CAUSES: [RegExp, string][] = [
  [/x509|certificate|CA file/i, 'its certificate is not trusted; name its authority in caBundleSecretRef'],
  [/HTTP response to HTTPS/, 'it speaks plain HTTP, which only a loopback registry may; serve it with TLS'],
  [
    /code 40[13]|unauthorized|denied|credential/i,
    'the registry refused access; name a Secret with valid credentials for it in pullSecretRef',
  ],
  [/not found|code 404|locate any tags/i, 'the registry has no such chart; correct the repository, tag or digest'],
  [/dial tcp|timeout|reset|EOF/, 'the registry cannot be reached; check its address and the network'],
];

/** `source` is the text of the chart's template actions. */
export function explainRender(stderr: string, source: string): string {
  const error = errorIn(stderr);
  const [, template, line] = PLACE.exec(error) ?? [];
  if (template) {
    const cause = causeIn(error, TEMPLATE_CAUSES) ?? 'the template failed; correct it or helm.values';
    return `${template}, line ${line}${includedIn(error)}${hintIn(error, source)}: ${cause}`;
  }
  const [, file, renderedLine] = BAD_YAML.exec(error) ?? [];
  if (file) {
    const place = renderedLine ? `${file}, line ${renderedLine} of the rendered document` : file;
    return `${place}: it is not a valid YAML object; correct its indentation, and pass values through "quote"`;
  }
  if (error.startsWith("values don't meet")) {
    return `the chart's values.schema.json refuses the values${refusedIn(error)}; correct helm.values`;
  }
  const unexplained = 'helm refused the chart; run "helm template" on it with these values to see why';
  return causeIn(error, CHART_CAUSES) ?? unexplained;
}

export function explainPull(stderr: string): string {
  return causeIn(errorIn(stderr), PULL_CAUSES) ?? 'helm could not pull it; run "helm pull" on it to see why';
}

/** Whether the chart's schema allows no `gardener` among its values. */
export function refusesIdentity(stderr: string): boolean {
  return /^- (?:at '': additional properties .*'gardener'|\(root\): Additional property gardener )/m.test(stderr);
}

/** Without the warnings before it. */
function errorIn(stderr: string): string {
  return /^Error: ([^]*)/m.exec(stderr)?.[1] ?? '';
}

function causeIn(error: string, causes: readonly [RegExp, string][]): string | undefined {
  return causes.find(([pattern]) => pattern.test(error))?.[1];
}

function includedIn(error: string): string {
  const [, template, line] = [...error.matchAll(INCLUDED)].at(-1) ?? [];
  return template ? `, in ${template}, line ${line}` : '';
}

/** The words of a `fail` or `required`, an unknown function, or the expression that failed. */
function hintIn(error: string, source: string): string {
  const said = /^execution error at \([^)]*\): (.+)/.exec(error)?.[1];
  if (said !== undefined) return source.includes(JSON.stringify(said)) ? ` (${quote(said)})` : '';
  const unknownFunction = /^parse error.*: function "(\w+)" not defined/.exec(error)?.[1];
  const expression = unknownFunction ?? [...error.matchAll(/ at <(\$?\.[\w.]+)>:/g)].at(-1)?.[1];
  return expression !== undefined && source.includes(expression) ? ` (${quote(expression)})` : '';
}

function refusedIn(error: string): string {
  const found = error.matchAll(/^\s*- (?:at '([\w./-]*)': (?:missing propert\w+ '([\w.-]+)')?|([\w.]+): )/gm);
  const paths = [...found].map(([, pointer = '', missing, dotted]) => {
    return dotted ?? [...pointer.split('/'), missing].filter(Boolean).join('.');
  });
  const named = [...new Set(paths)].filter(Boolean).sort();
  return named.length > 0 ? ` at ${someOf(named.map(quote))}` : '';
}
