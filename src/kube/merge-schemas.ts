import { apiVersionOf } from '../api/identity.js';
import type { ResourceType } from '../api/object.js';
import { obtain } from '../util/collections.js';
import type { KubeClient } from './client.js';
import { messageOf } from './errors.js';
import { describes, readSchemas, type Schema } from './schemas.js';

type Kind = Pick<ResourceType, 'group' | 'version' | 'kind'>;

/** The schemas of built-in types, which say by which key each list is merged. A failure is never remembered. */
export class MergeSchemas {
  private readonly known = new Map<string, Schema>();
  private readonly reading = new Map<string, Promise<Schema[]>>();

  constructor(private readonly client: KubeClient) {}

  /** Undefined until `load` has succeeded for the type. */
  get(type: Kind): Schema | undefined {
    return this.known.get(keyOf(type));
  }

  /** Rejects with the cause and the fix. Calls that overlap share one request. */
  async load(type: Kind): Promise<Schema> {
    const known = this.get(type);
    if (known) return known;
    const version = apiVersionOf(type);
    const read = (): Promise<Schema[]> => readSchemas(this.client, type).finally(() => this.reading.delete(version));
    const problem = (cause: string): string =>
      `Cannot read the merge keys of ${keyOf(type)} from the hub's /openapi/v3: ${cause}. Merging needs them; jsonPatch does not.`;
    const schemas = await obtain(this.reading, version, read).catch((error: unknown) => {
      throw new Error(problem(messageOf(error)), { cause: error });
    });
    const schema = schemas.find((each) => describes(each, type));
    if (schema?.properties === undefined) throw new Error(problem('it does not describe that kind'));
    this.known.set(keyOf(type), schema);
    return schema;
  }
}

function keyOf(type: Kind): string {
  return `${apiVersionOf(type)} ${type.kind}`;
}
