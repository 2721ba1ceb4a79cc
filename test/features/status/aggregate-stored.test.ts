// One file for vitest, so that these topics share their API server.
import './aggregate-stored/aggregates.js';
import './aggregate-stored/refusals.js';
import './aggregate-stored/collectors.js';
