import './dependencies/delivery.js';
import './dependencies/removal.js';
