import pLimit from 'p-limit';
import { isPossibleName } from '../../src/api/identity.js';
import { messageOf } from '../../src/kube/errors.js';
import { explain, type Query } from '../../src/tools/query/explain/explain.js';
import { resolveType } from '../../src/tools/query/explain/resolve-type.js';
import type { QuerySource } from '../../src/tools/query/feature.js';
import { quote } from '../../src/util/text.js';
import type { Explained } from '../console/wire.js';
import { Refusal } from './refusal.js';

const MOST_WAITING = 8;

/** Explains one object at a time, since each costs reads of the hub and a pass over every policy. */
export class Explainer {
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly source: QuerySource) {}

  async answer(parameters: URLSearchParams): Promise<Explained> {
    const query = this.queryOf(parameters);
    if (this.oneAtATime.pendingCount >= MOST_WAITING) {
      throw new Refusal(429, 'Too many explanations are waiting. Ask again shortly.', { 'retry-after': '1' });
    }
    try {
      return await this.oneAtATime(() => explain(this.source, query));
    } catch (error) {
      throw new Refusal(502, `Cannot explain ${quote(query.name)}: ${messageOf(error)}`);
    }
  }

  private queryOf(parameters: URLSearchParams): Query {
    const [type, name] = [parameters.get('type'), parameters.get('name')];
    if (!type || !name) throw new Refusal(400, 'Give the type and the name of an object.');
    const namespace = parameters.get('namespace') || 'default';
    const impossible = [name, namespace].find((each) => !isPossibleName(each));
    if (impossible !== undefined) throw new Refusal(400, `No object or namespace can be named ${quote(impossible)}.`);
    const cluster = parameters.get('cluster') || undefined;
    try {
      return { type: resolveType(this.source.caches.catalog, type), namespace, name, cluster };
    } catch (error) {
      throw new Refusal(400, messageOf(error));
    }
  }
}
