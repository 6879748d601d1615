"""The API functions, with one module each. They validate options and call the packages below."""
