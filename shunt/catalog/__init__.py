"""What shunt knows about models: features, prices, caching, and how to adapt requests to them."""
