import { COLLECTORS } from '../../api/well-known.js';
import type { Admission } from '../../model/admission.js';
import { Collector } from './collect/collector.js';
import { DEFAULT_LIMIT } from './collect/query.js';

/** StatusCollectors are checked even while the status controller is off, since another process may run it. */
export const admission: Admission = {
  rules: [
    {
      type: COLLECTORS,
      validate: ({ metadata, spec }) => ({ errors: new Collector(metadata.name, spec).errors }),
      defaults: { limit: DEFAULT_LIMIT },
    },
  ],
};
