import type { KubeObject } from '../api/object.js';
import type { KubeClient } from '../kube/client.js';
import { ApiError } from '../kube/errors.js';
import { recordsIn, valueAt, withValue } from '../util/field-path.js';
import type { Fields } from '../util/json.js';
import type { Address } from './action.js';

const PORTS = ['spec', 'ports'];

/** In a dry run, a Service would clash with the addresses and ports that its deletion is about to free. */
export function withoutAllocationsOf(live: KubeObject, service: Fields): Fields {
  const held = new Set(recordsIn(valueAt(live, PORTS)).map(({ nodePort }) => nodePort));
  const ports = recordsIn(valueAt(service, PORTS)).map((port) =>
    held.has(port.nodePort) ? { ...port, nodePort: undefined } : port,
  );
  const isHeld = (field: string): boolean => {
    const value = valueAt(service, ['spec', field]);
    return value !== 'None' && value === valueAt(live, ['spec', field]);
  };
  const freed = [
    ...(isHeld('clusterIP') ? ['clusterIP', 'clusterIPs'] : []),
    ...(isHeld('healthCheckNodePort') ? ['healthCheckNodePort'] : []),
  ];
  const rest = freed.reduce((result, field) => withValue(result, ['spec', field], undefined), service);
  return ports.length > 0 ? withValue(rest, PORTS, ports) : rest;
}

/** A dry run accepts any address of the cluster's range, even one that is taken. */
export async function checkAddressesAreFree(client: KubeClient, at: Address, service: Fields): Promise<void> {
  const wanted = addressesOf(service);
  if (wanted.length === 0) return;
  for await (const other of client.listItems(at.type)) {
    const { namespace, name } = other.metadata;
    const taken = addressesOf(other).find((address) => wanted.includes(address));
    if (taken === undefined || (namespace === at.namespace && name === at.name)) continue;
    const message = `Its address ${taken} belongs to Service ${namespace}/${name} on the cluster; choose another`;
    throw new ApiError(message, { status: 422, reason: 'Invalid' });
  }
}

function addressesOf(service: Fields): string[] {
  const addresses = ['clusterIP', 'clusterIPs'].flatMap((field) => valueAt(service, ['spec', field]) ?? []);
  return addresses.map(String).filter((address) => address !== 'None' && address !== '');
}
