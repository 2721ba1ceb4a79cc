import { describe, refTo } from '../../src/api/identity.js';
import type { ActorDetail, ListedObject } from '../console/wire.js';

export interface ObjectPage {
  readonly offset: number;
  readonly limit: number;
  /** Text that `TYPE NAMESPACE/NAME` must contain, in any case. */
  readonly match: string;
}

/** Cuts a policy's objects to one page where its actor runs, so that the rest never crosses Redis. */
export function paged(
  state: ActorDetail['state'],
  page: ObjectPage | undefined,
): Pick<ActorDetail, 'state' | 'matching'> {
  if (page === undefined) return { state };
  // `objects` is a getter that builds the list, so it is read once.
  const whole = { ...state };
  if (!Array.isArray(whole.objects)) return { state: whole };
  const match = page.match.toLowerCase();
  const matching = (whole.objects as ListedObject[])
    .map((object) => ({ object, text: describe(refTo(object, object.namespace, object.name)).toLowerCase() }))
    .filter(({ text }) => text.includes(match))
    .sort((a, b) => (a.text < b.text ? -1 : Number(a.text > b.text)));
  const objects = matching.slice(page.offset, page.offset + page.limit).map(({ object }) => object);
  return { state: { ...whole, objects }, matching: matching.length };
}
