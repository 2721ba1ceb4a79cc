// One file for vitest, so that these topics share their API servers.
import './overrides/delivery.js';
import './overrides/freezing.js';
import './overrides/conflicts.js';
