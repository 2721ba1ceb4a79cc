// One file for vitest, so that these topics share their API server.
import './client/requests.js';
import './client/connections.js';
