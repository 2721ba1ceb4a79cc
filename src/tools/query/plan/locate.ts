import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, type Document } from 'yaml';
import type { Decoded } from '../../../kube/yaml/decode.js';
import { decodeText } from '../../../util/text.js';

export type FieldPath = readonly (string | number)[];

/** Finds the line of a field, or else of the nearest thing around it. The file is parsed again only when asked. */
export function fieldLocator(bytes: Buffer): (object: Decoded, path: FieldPath) => number {
  const lineCounter = new LineCounter();
  let documents: Document[] | undefined;
  const lineOf = (node: unknown): number => (isNode(node) && node.range ? lineCounter.linePos(node.range[0]).line : 0);
  return ({ manifest, line: start }, path) => {
    const options = { lineCounter, schema: 'failsafe', uniqueKeys: false, logLevel: 'silent' } as const;
    documents ??= parseAllDocuments(decodeText(bytes).replace(/(?<=^|\n)\uFEFF/g, ''), options);
    for (const document of documents) {
      let node: unknown = objectsIn(document.contents).find(
        (object) =>
          isMap(object) &&
          lineOf(object) >= start &&
          object.getIn(['metadata', 'name']) === manifest.metadata.name &&
          (object.get('kind') ?? manifest.kind) === manifest.kind,
      );
      if (node === undefined) continue;
      let line = lineOf(node);
      for (const step of path) {
        if (isAlias(node)) node = node.resolve(document);
        const pair = isMap(node) ? node.items.findLast(({ key }) => isScalar(key) && key.value === step) : undefined;
        node = isSeq(node) ? node.items[Number(step)] : pair?.value;
        line = lineOf(pair?.key ?? node) || line;
      }
      return line;
    }
    return start;
  };
}

function objectsIn(node: unknown): unknown[] {
  const items: unknown = isMap(node) ? node.get('items') : node;
  return [node, ...(isSeq(items) ? items.items.flatMap(objectsIn) : [])];
}
