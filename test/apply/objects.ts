export const applied = (fieldsV1) => ({ manager: 'bindery', operation: 'Apply', apiVersion: 'v1', fieldsV1 });
export const updated = (manager: string, fieldsV1) => ({ manager, operation: 'Update', apiVersion: 'v1', fieldsV1 });

export const liveWith = (content, ...managedFields) => ({
  apiVersion: 'v1',
  kind: 'Thing',
  metadata: { name: 'x', uid: 'u', resourceVersion: '2', managedFields },
  ...content,
});

/** The field set of a list whose items are keyed by name, and have these other fields. */
export const items = (names: string, ...fields: string[]) =>
  Object.fromEntries(
    [...names].map((name) => [
      `k:{"name":"${name}"}`,
      { '.': {}, ...Object.fromEntries(['name', ...fields].map((field) => [`f:${field}`, {}])) },
    ]),
  );

export const named = (names: string, more = {}) => [...names].map((name) => ({ name, ...more }));
