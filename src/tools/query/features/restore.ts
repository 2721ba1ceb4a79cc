import { WAIT_FOR_RESTORE } from '../../../api/marks.js';
import { WorkStatusCache } from '../../../cache/work-status-cache.js';
import { holdForRestore } from '../../../features/restore/gate.js';
import type { QueryFeature } from '../feature.js';
import { listInto } from '../observer.js';

/** Asks the restore gate what it holds an object back for. */
export const feature: QueryFeature = {
  async explain(source, object) {
    if (!(WAIT_FOR_RESTORE in object.options)) return {};
    const { caches, its, settings } = source;
    const reports = caches.workStatuses.synced ? caches.workStatuses : new WorkStatusCache(its, settings.wdsName);
    if (!reports.synced) await listInto(reports).catch(() => undefined);
    return {
      waits: (cluster) => {
        const hold = reports.synced ? holdForRestore(source, object, cluster, reports) : undefined;
        return hold?.message === undefined ? [] : [{ cluster, message: hold.message, failed: hold.state === 'failed' }];
      },
    };
  },
};
