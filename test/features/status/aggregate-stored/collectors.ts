// What a real API server makes of aggregated statuses and of collectors' results.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { KubeClient } from '../../../../src/kube/client.js';
import { ensureCrds } from '../../../../src/kube/crds.js';
import { parseJson, stringifyJson } from '../../../../src/util/json.js';
import type { Json } from '../../../support/api.js';
import { collect, range, select } from '../collect-support.js';
import { hub, kubectl, nextNumber } from './setting.js';

describe("collectors' results", () => {
  const CONTROL = 'control.kubestellar.io';
  const apiVersion = `${CONTROL}/v1alpha1`;
  const COMBINED = `/apis/${apiVersion}/namespaces/default/combinedstatuses`;
  let client: KubeClient;
  beforeAll(async () => {
    client = await KubeClient.connect({ path: hub.kubeconfig });
    const names = ['combinedstatuses', 'statuscollectors', 'workstatuses'].map((plural) => `${plural}.${CONTROL}`);
    expect(await ensureCrds(client, names)).toEqual([]);
  });
  afterAll(() => client.close());

  async function stored(results: unknown[]) {
    const name = `o${nextNumber()}`;
    const body = stringifyJson({ apiVersion, kind: 'CombinedStatus', metadata: { name }, results });
    expect((await hub.api.raw('POST', `${COMBINED}?fieldValidation=Strict`, body)).status).toBe(201);
    return (parseJson((await hub.api.raw('GET', `${COMBINED}/${name}`)).text) as Json).results;
  }

  test('awkward values come back unchanged', async () => {
    const values = [
      ...['0.0 / 0.0', '1.0 / 0.0', '-1.0 / 0.0', '-0.0', '1e18', '1e20', '1e21', '1e-7', '9223372036854775807'],
      ...['18446744073709551615u', 'null', 'false', '""', '[]', '{}', 'b"\\xff"', 'duration("1.5s")', 'int'],
      ...['"😀".substring(1)', '"\\u0000<\\u2028"', '{"😀".substring(1): null, "__proto__": 1, 2: true}'],
    ];
    const results = [
      collect(select(...values), { a: {} }),
      collect(select(...values.map((value) => `[${value}, {"a": ${value}}]`)), { a: {} }),
    ];
    expect(results.map(({ rows, rowErrors }) => [rows?.length, rowErrors])).toEqual([
      [1, undefined],
      [1, undefined],
    ]);
    results.push(
      collect(select('{}["😀".substring(1)]', `{}["${'😀'.repeat(200)}"]`, `{}["a${'😀'.repeat(200)}"]`), { a: {} }),
      collect({ combinedFields: ['AVG', 'MIN'].map((type) => ({ name: type, type, subject: '1' })) }, {}),
      collect(select('1'), {}),
      collect({}, {}),
    );
    expect(await stored(results)).toEqual(results);
  });

  test('a result that is too large loses rows and says so, and eight such can be stored', async () => {
    const clusters = Object.fromEntries(range(100).map((n) => [`c${n}`, { s: '<'.repeat(1000) }]));
    const result = collect({ ...select('returned.status.s'), limit: 100 }, clusters);
    expect(result.aggregationErrors?.[0]?.error).toContain('Only 21 of 100 rows fit');
    expect(await stored(range(8).map(() => result))).toHaveLength(8);
  });

  test("a CombinedStatus's columns show its labels", async () => {
    const metadata = { name: 'labelled', labels: { 'status.kubestellar.io/binding-policy': 'web' } };
    await hub.api.create(COMBINED, { apiVersion, kind: 'CombinedStatus', metadata });
    expect(await kubectl('get', 'combinedstatus', 'labelled')).toMatch(/BINDINGPOLICY\nlabelled +web\n/);
  });

  test('a StatusCollector keeps its mistakes for the controller, and gets a limit', async () => {
    const spec = {
      ...select('1'),
      filter: '(',
      groupBy: select('2').select,
      combinedFields: [{ name: '', type: 'MEAN', subject: '1' }],
    };
    const collector = { apiVersion, kind: 'StatusCollector', metadata: { name: 'a' }, spec };
    expect((await hub.api.create(`/apis/${apiVersion}/statuscollectors`, collector)).spec).toEqual({
      ...spec,
      limit: 20,
    });
  });

  test('a WorkStatus keeps any status', async () => {
    const path = `/apis/${apiVersion}/namespaces/default/workstatuses`;
    const spec = { sourceRef: { group: '', version: 'v1', resource: 'pods', kind: 'Pod', namespace: '', name: 'a' } };
    await hub.api.create(path, { apiVersion, kind: 'WorkStatus', metadata: { name: 'a' }, spec });
    const status = { any: [{ thing: 1 }] };
    expect(await hub.api.patch(`${path}/a/status`, { status })).toMatchObject({ spec, status });
  });
});
