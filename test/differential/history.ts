import { Random } from '../chaos/random.js';
import type { Json } from '../support/api.js';
import { withAddition } from './additions.js';
import { Choices } from './choices.js';
import { changes, visible } from './fields.js';
import { KINDS, type Kind } from './kinds.js';

export const INSTALLERS = ['kubectl apply', 'kubectl apply --server-side', 'helm install'] as const;
export type Installer = (typeof INSTALLERS)[number];

export type Step =
  /** `installed` is put on the member first, so that Bindery adopts it. */
  | { type: 'select'; manifest: Json; installed?: { by: Installer; manifest: Json } }
  /** If the hub refuses an edit, the object is replaced. `unseen` hides the gap by suspending the policy. */
  | { type: 'edit' | 'replace'; manifest: Json; unseen: boolean }
  | { type: 'drift'; manager: string; how: 'patch' | 'put'; manifest: Json }
  | { type: 'add'; manager: string; choice: number }
  | { type: 'delete' | 'autoscale' | 'stop autoscaling' | 'grow' }
  | { type: 'deselect'; how: 'unlabel' | 'delete' };

/** What happens to one object. The seed and the number decide all of it. */
export interface History {
  number: number;
  kind: Kind;
  name: string;
  isStrict: boolean;
  /** How the hub's object is edited. What the hub refuses in one of the other ways is tried as a PUT. */
  hubWrites: 'put' | 'merge' | 'apply';
  /** The path in the object's `bindery.dev/ignore-fields`. */
  ignored?: string;
  steps: Step[];
}

const SCALABLE = ['Deployment', 'StatefulSet'];
const IMAGE = 'spec.template.spec.containers[name=app].image';
const MANAGERS = ['kubectl-edit', 'kubectl-client-side-apply', 'operator'];
// Bindery delays the sixth repair in a row, which would only make a run slower.
const MOST_DRIFTS = 4;

export function historyOf(seed: number, number: number, nodePort: number): History {
  const random = new Random(seed, `history ${number}`);
  const oneIn = (odds: number) => random.below(odds) === 0;
  const kind = random.weighted(KINDS);
  const name = `h${number}`;
  const isScalable = SCALABLE.includes(kind.kind);
  const ignorable = ['metadata.labels.tier', ...(isScalable ? ['spec.replicas', IMAGE] : [])];
  const ignored = oneIn(8) ? random.pick(ignorable) : undefined;

  const build = (c: Choices): Json => {
    const labels = {
      app: 'a',
      tier: c.pick('tier', ['web', 'db', '']),
      ...c.maybe('label', [{ 'example.com/team': 'no' }]),
    };
    const annotations = { ...c.texts('annotations', ['note']), 'bindery.dev/ignore-fields': ignored };
    const head = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name, labels, annotations } };
    return JSON.parse(JSON.stringify({ ...head, ...kind.body(c, nodePort) }));
  };
  let choices = new Choices(seed, name);
  let rounds = 0;
  const vary = (): Choices => {
    const before = JSON.stringify(build(choices));
    for (;;) {
      const names = random.shuffled([...choices.asked]).slice(0, 1 + random.below(2 + (choices.asked.size >> 2)));
      const next = choices.again(names, ++rounds);
      if (JSON.stringify(build(next)) !== before) return next;
    }
  };
  const edited = () => build((choices = vary()));

  const adoption = () => {
    const earlier = build(oneIn(3) ? choices : vary());
    return { by: random.pick(INSTALLERS), manifest: oneIn(2) ? withAddition(earlier, random.below(60)) : earlier };
  };
  const manager = () => random.pick(MANAGERS);
  const onHub: Option[] = [
    { weight: 6, make: () => [{ type: 'edit', manifest: edited(), unseen: !oneIn(3) }] },
    { weight: 1, make: () => [{ type: 'replace', manifest: edited(), unseen: !oneIn(3) }] },
  ];
  const onMember: Option[] = [
    { weight: 3, make: () => [{ type: 'drift', manager: manager(), how: 'patch', manifest: build(vary()) }] },
    { weight: 1, make: () => [{ type: 'drift', manager: manager(), how: 'put', manifest: build(vary()) }] },
    { weight: 2, make: () => [{ type: 'add', manager: manager(), choice: random.below(60) }] },
    // A Job that is deleted on the member is not run again.
    { weight: kind.kind === 'Job' ? 0 : 1, make: () => [{ type: 'delete' }] },
    { weight: kind.kind === 'PersistentVolumeClaim' ? 4 : 0, make: () => [{ type: 'grow' }] },
    {
      weight: isScalable && ignored === undefined ? 1 : 0,
      make: () => [{ type: 'autoscale' }, ...onHub[0]!.make(), { type: 'stop autoscaling' }, ...onHub[0]!.make()],
    },
  ];
  const deselect = (): Step => ({ type: 'deselect', how: random.pick(['unlabel', 'delete']) });

  const steps: Step[] = [{ type: 'select', manifest: build(choices), installed: oneIn(2) ? adoption() : undefined }];
  for (let left = 1 + random.below(MOST_DRIFTS); left > 0 && steps.length < 6; left -= 1) {
    steps.push(...random.weighted([...onHub, ...onMember]).make());
  }
  steps.push(deselect());
  if (oneIn(10)) steps.push({ type: 'select', manifest: edited() }, ...onHub[0]!.make(), deselect());
  return { number, kind, name, isStrict: oneIn(4), hubWrites: random.pick(['put', 'merge', 'apply']), ignored, steps };
}

interface Option {
  weight: number;
  make(): Step[];
}

/** The first manifest whole, and each later step as its changes. `notes` are what happened in each step. */
export function describeHistory(history: History, notes: readonly (readonly string[])[]): string[] {
  const { kind, number, isStrict, hubWrites, steps } = history;
  const traits = [isStrict && 'strict drift', `edited on the hub by ${hubWrites}`].filter(Boolean);
  const lines = [`History ${number}: ${[kind.kind, ...traits].join(', ')}`];
  let onHub: Json;
  for (const [index, noted] of notes.entries()) {
    const step = steps[index]!;
    const details: string[] = [];
    if ('manifest' in step) {
      details.push(...(onHub ? changes(onHub, step.manifest) : [visible(JSON.stringify(step.manifest))]));
      if (step.type !== 'drift') onHub = step.manifest;
    }
    if (step.type === 'select' && step.installed) {
      const otherwise = changes(onHub, step.installed.manifest).map((line) => `  ${line}`);
      details.push(
        `It was on the member by ${step.installed.by}${otherwise.length > 0 ? ', with:' : '.'}`,
        ...otherwise,
      );
    }
    const manner = ['how' in step && `(${step.how})`, 'manager' in step && `on the member by ${step.manager}`];
    lines.push(`  ${index + 1}. ${[step.type, ...manner].filter(Boolean).join(' ')}`);
    lines.push(...[...details, ...noted].map((line) => `       ${line}`));
  }
  return lines;
}
