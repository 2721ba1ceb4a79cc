// One file for vitest, so that these topics share their two API servers.
import './types/terminating.js';
import './types/cluster-status.js';
import './types/changing.js';
