// All that the floor and the relays have of a Kubernetes client.
import https from 'node:https';

const PARTIAL = (kind) => `application/json;as=${kind};g=meta.k8s.io;v=v1`;
export const METADATA = { object: PARTIAL('PartialObjectMetadata'), list: PARTIAL('PartialObjectMetadataList') };

export function connect({ url, ca, token }) {
  const agent = new https.Agent({ keepAlive: true, ca });
  return async (method, path, body, type = 'application/json', accept = 'application/json') => {
    const headers = { authorization: `Bearer ${token}`, 'content-type': type, accept };
    const response = await new Promise((resolve, reject) => {
      https
        .request(url + path, { method, headers, agent }, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
    if (response.statusCode >= 300) throw new Error(`${method} ${path} answered ${response.statusCode}`);
    return response;
  };
}
