import { describe, expect, test } from 'vitest';
import { until, type Json } from '../../../support/api.js';
import { BINDINGS, manifestsOf, POLICIES } from '../../../support/scene.js';
import { expectNeverAbsent, expectValue, namesIn, recordWorks } from '../../../support/works.js';
import { bytesOf, deliver, filler, scene, setData } from './setting.js';

describe('limits', () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const limits: [Json, (work: Json) => boolean][] = [
    [{ maxNumWrapped: 2 }, (work) => manifestsOf(work).length <= 2],
    [{ maxSizeWrapped: 1500 }, (work) => bytesOf(work) <= 1500],
  ];

  test.each(limits)('works are split at %o', async (options, isWithin) => {
    const { written } = await deliver(names, options, filler(500));
    expect(written.map(({ metadata }) => metadata.name)).toEqual(['web-wds1-0', 'web-wds1-1', 'web-wds1-2']);
    expect(written.every(isWithin)).toBe(true);
  });

  test.each(limits)('a restart with %o splits the works, and no object is absent', async (options, isWithin) => {
    const { controller, written } = await deliver(names, {}, filler(500));
    expect(written).toHaveLength(1);
    await controller.stop();
    const history = await recordWorks(scene);
    await scene.start(options);
    await until(async () => (await scene.expectMailbox('east', names)).every(isWithin));
    expectNeverAbsent(await history(), 'east', names);
  });

  test("a work of one object is named after the Binding's UID and the object's", async () => {
    const { written } = await deliver(['a', 'b'], { maxNumWrapped: 1 });
    const binding = await scene.api.get(`${BINDINGS}/web`);
    for (const work of written) {
      const object = await scene.api.get(scene.path('configmaps', namesIn(work)[0]));
      expect(work.metadata.name).toBe(`${binding.metadata.uid}-wds1-${object.metadata.uid}`);
    }
    expect(written).toHaveLength(2);
  });

  test('an object that outgrows its work is added to another before it is removed', async () => {
    await deliver(['a', 'b'], { maxSizeWrapped: 1500 }, filler(500));
    const history = await recordWorks(scene);
    await setData('a', filler(1200));
    await expectValue(scene, 'east', 'a', filler(1200).value);
    expect((await scene.expectMailbox('east', ['a', 'b'])).map(namesIn)).toEqual([['b'], ['a']]);
    const moments = await history();
    expectNeverAbsent(moments, 'east', ['a', 'b']);
    expect(Math.max(...moments.flat().map(bytesOf))).toBeLessThanOrEqual(1500);
  });

  test('sizes are counted as the server encodes them', async () => {
    const markup = (bytes: number) => ({ value: '<&>'.repeat(bytes / 3) });
    const { written } = await deliver(['a', 'b'], { maxSizeWrapped: 5000 }, markup(600));
    expect(written).toHaveLength(2);
    await setData('a', markup(900));
    await scene.expectError('web', /configmaps scene-\d+\/a is too large to wrap: 55\d\d bytes/);
  });

  test('a stored policy with too many clauses says so, and removes nothing until it is mended', async () => {
    await deliver(['a', 'b']);
    const downsync = Array(5001).fill({ resources: ['secrets'], objectNames: ['none'] });
    await scene.api.patch(`${POLICIES}/web`, { spec: { downsync } });
    const { status } = await scene.expectError('web', /5001 clauses, and the limit is 5000/);
    expect(status.errors).toHaveLength(1);
    await scene.configMap('sentinel', { app: 'other' });
    await scene.policy('other', [scene.clause({ app: 'other' })]);
    await scene.expectMailbox('east', ['a', 'b', 'sentinel']);
    await scene.api.delete(`${POLICIES}/other`);
    await scene.expectMailbox('east', ['a', 'b']);
    await scene.expectBinding('web', ['a', 'b'], ['east']);

    await scene.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause({}, { objectNames: ['a'] })] } });
    await scene.expectMailbox('east', ['a']);
  });

  test('an object too large to wrap is named, its old version stays and the rest is delivered', async () => {
    await deliver(['a', 'b'], { maxSizeWrapped: 1500 });
    await setData('a', filler(2000));
    await setData('b', { value: '2' });
    await scene.expectError('web', /configmaps scene-\d+\/a is too large to wrap.*--max-size-wrapped/);
    await expectValue(scene, 'east', 'b', '2');
    await expectValue(scene, 'east', 'a', '1');

    await setData('a', { value: '3' });
    await expectValue(scene, 'east', 'a', '3');
    await scene.expectSynced('web');
  });

  test('a delivered object that a lowered limit makes too large is named, and stays where it is', async () => {
    const { controller, written } = await deliver(['a'], {}, filler(2000));
    await controller.stop();
    await scene.start({ maxSizeWrapped: 1500 });
    await scene.expectError('web', /\/a is too large to wrap/);
    expect(await scene.works()).toEqual(written);
  });
});
