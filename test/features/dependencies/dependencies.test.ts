import './dependencies/delivery.js';
import './dependencies/removal.js';
import './dependencies/users-elsewhere.js';
