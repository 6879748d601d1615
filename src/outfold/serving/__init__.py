"""Online inference over HTTP: the ASGI application, its OpenAPI schema and metrics, and model reloading."""
