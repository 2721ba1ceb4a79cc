import { readFile } from 'node:fs/promises';
import type { KubeObject } from '../../api/object.js';
import { fileProblem } from '../../kube/kubeconfig-file.js';
import { DecodeError, decodeManifests } from '../../kube/yaml/decode.js';
import { decodeText } from '../../util/text.js';

// A List as kubectl prints it in YAML: only its own keys and the dashes of its items start in the first column.
const KUBECTL_LIST = /^apiVersion: v1\nitems:\n(?=- )([^]*?)^kind: List\nmetadata:.*\n?(?: .*\n?)*/m;

/** The objects in files that `kubectl get` wrote, as JSON or YAML. No error quotes them: they hold Secrets. */
export async function readBackups(files: readonly string[]): Promise<KubeObject[]> {
  const objects: KubeObject[] = [];
  for (const file of files) {
    const text = await readFile(file)
      .then((bytes) => decodeText(bytes, { fatal: true }))
      .catch((error: unknown) => {
        throw new Error(`Cannot import ${file}: the file ${fileProblem(error)}.`);
      });
    const before = objects.length;
    for (const part of partsOf(text)) {
      try {
        const decoded = await decodeManifests('', Buffer.from(part.text), { bytes: Infinity });
        for (const { manifest } of decoded) objects.push(manifest as unknown as KubeObject);
      } catch (error) {
        if (!(error instanceof DecodeError)) throw error;
        const line = text.slice(0, part.offset).split('\n').length + (error.position?.line ?? 1) - 1;
        // An item that is read by itself is always number 1.
        const reason = part.isItem ? error.reason.replace(/^item 1 /, 'the item ') : error.reason;
        throw new Error(`Cannot import ${file}:${line}: ${reason}.`, { cause: error });
      }
    }
    if (objects.length === before) throw new Error(`Cannot import ${file}: it has no objects. Check how it was made.`);
  }
  return objects;
}

/** A YAML parser needs many times a document's size in memory, so a List is read item by item. */
function* partsOf(text: string): Generator<{ text: string; offset: number; isItem?: boolean }> {
  let offset = 0;
  for (let list = KUBECTL_LIST.exec(text); list; list = KUBECTL_LIST.exec(text.slice(offset))) {
    const [whole, items = ''] = list;
    yield { text: text.slice(offset, offset + list.index), offset };
    let at = offset + list.index + whole.indexOf('\n- ') + 1;
    for (const item of items.split(/(?<=\n)(?=- )/)) {
      yield { text: item, offset: at, isItem: true };
      at += item.length;
    }
    offset += list.index + whole.length;
  }
  yield { text: text.slice(offset), offset };
}
