import { describe, expect, test } from 'vitest';
import { inputsHash } from '../../../src/features/addons/chart.js';
import { Renderer } from '../../../src/features/addons/render.js';
import type { Json } from '../../support/api.js';
import { deploymentOf, rawDeployment, TARGET } from './charts.js';

const template = (text: string) => ({ 'templates/a.yaml': text });

describe('inputsHash', () => {
  const SEED = { name: 'east', labels: { region: 'eu', 'a.io/zone': '1' }, kubernetesVersion: 'v1.33.1' };
  const load = (deployment: Json) => new Renderer().load(deployment);

  test('follows the chart, the values and the member, and not how they are written', async () => {
    const { helm } = rawDeployment(template('a'), { a: 1, b: 2 });
    const hash = async (change: Json, target = TARGET) =>
      inputsHash(await load(deploymentOf({ ...helm, ...change })), target);
    const first = await hash({});
    expect(await hash({ values: { b: 2, a: 1 }, rawChart: helm.rawChart.replace(/.{76}/g, '$&\n') })).toBe(first);
    const others = [
      await hash({ values: { a: 1, b: 3 } }),
      await hash({ rawChart: rawDeployment(template('b')).helm.rawChart }),
      await hash({}, { ...TARGET, seed: { name: 'west' } }),
      await hash({}, { ...TARGET, registration: 'other' }),
    ];
    expect(others).not.toContain(first);
  });

  const CHANGES: Record<string, Json> = {
    region: { labels: { ...SEED.labels, region: 'us' } },
    zone: { labels: { region: 'eu' } },
    ownLabel: { labels: { ...SEED.labels, 'bindery.dev/nodes': '4' } },
    note: { annotations: { note: 'x' } },
    ownNote: { annotations: { 'bindery.dev/delivery': 'direct' } },
    lastApplied: { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' } },
    patch: { kubernetesVersion: 'v1.33.2' },
    minor: { kubernetesVersion: 'v1.34.0' },
  };

  test.each<[string, string[], Json?]>([
    ['{{ randAlphaNum 16 }} {{ .Values.gardener.seed.name }} {{ toYaml .Values.labels }}', []],
    ['{{/* .Values.gardener.seed.labels */}}', []],
    ['{{ .Values.gardener.seed.labels.region }}', ['region']],
    ['{{ if .Values.gardener.seed.labels }}{{ .Values.gardener.seed.labels.region }}{{ end }}', ['region']],
    ['{{ with .Values.gardener.seed }}{{ .labels.region }}{{ end }}', ['region']],
    ['{{ dig "gardener" "seed" "labels" "region" "" .Values.AsMap }}', ['region']],
    ['{{ tpl .Values.text . }}', ['region'], { text: '{{ .Values.gardener.seed.labels.region }}' }],
    ['{{ index .Values.gardener.seed.labels "a.io/zone" }}', ['zone']],
    ['{{ index .Values.gardener.seed.labels "bindery.dev/nodes" }}', ['ownLabel']],
    ['{{ toYaml .Values.gardener.seed.labels }}', ['region', 'zone']],
    ['{{ range .Values.gardener.seed.annotations }}{{ end }}', ['note']],
    ['{{ .Capabilities.KubeVersion.Minor }}', ['minor']],
  ])('a chart with %s is rendered again for %j', async (text, expected, values) => {
    const chart = await load(rawDeployment(template(text), values));
    const hash = (change: Json) => inputsHash(chart, { ...TARGET, seed: { ...SEED, ...change } });
    expect(Object.keys(CHANGES).filter((name) => hash(CHANGES[name]) !== hash({}))).toEqual(expected);
  });
});
